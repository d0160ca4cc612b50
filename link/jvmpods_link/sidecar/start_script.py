"""Notices a start script that runs a program of its own instead of the java command that it was given."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable

from jvmpods_link.sidecar.command import SCRIPT_MARK
from jvmpods_link.sidecar.container import Container
from jvmpods_link.sidecar.waiting import pause

_PAUSE = 0.2


class StartScript:
    """One run of an `entrypoint`, or of a `java_executable` that is not Java itself."""

    def __init__(self, container: Container, arrived: Callable[[], bool], patience: float) -> None:
        """`arrived` says whether a JVM with our arguments has made itself known."""
        self._container, self._arrived = container, arrived
        self._deadline = time.monotonic() + patience
        self._passed_on = self._runs_another = False

    async def watch(self, stop: Callable[[], None]) -> None:
        """Before its last line a script may well run a JVM of its own, as its child and for a while."""
        while not (self._passed_on or self._arrived()):
            commands = await self._container.java_commands()
            self._passed_on = any(map(has_our_options, commands.values()))
            self._runs_another = bool(commands) and not self._passed_on
            replaced = self._container.entrypoint.child_pid in commands
            if self._runs_another and (replaced or time.monotonic() > self._deadline) and not self._arrived():
                stop()
                return
            await pause(_PAUSE)

    def ignored_arguments(self, code: int, *, would_have_arrived: bool) -> bool:
        """Once it has ended. One that fails with no JVM running may have given up before its last line."""
        if self._passed_on or self._arrived():
            return False
        return would_have_arrived and (code == 0 or self._runs_another)


def has_our_options(command: list[str]) -> bool:
    """A script that Gradle has written passes them on, but as the arguments of its own main."""
    for before, word in itertools.pairwise(command):
        # A file of arguments may hold them.
        if word == SCRIPT_MARK or word.startswith("@"):
            return True
        is_value = before in ("-cp", "-classpath", "-p") or (before.startswith("--") and "=" not in before)
        if word in ("-jar", "-m", "--module") or not (word.startswith("-") or is_value):
            return False
    return False
