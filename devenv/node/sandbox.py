"""One run of a container's command, under bubblewrap."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from devenv.node.images import Image
from devenv.tools import program

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1", "--new-session"),
    *("--die-with-parent", "--clearenv", "--cap-drop", "ALL"),
)


class Mount(NamedTuple):
    source: Path
    target: str
    read_only: bool


@dataclass(frozen=True)
class Launch:
    image: Image
    command: list[str]
    env: dict[str, str]
    mounts: list[Mount]
    hostname: str
    user: int
    group: int
    working_dir: str
    read_only_root: bool
    root: Path | None
    """This container's copy of the image's layers."""


class Sandbox:
    """Make it on the main thread: its processes die with the thread that started them."""

    def __init__(self, launch: Launch, log: Path) -> None:
        self._pid: int | None = None
        self._early_signals: list[int] = []
        status, status_for_child = os.pipe()
        self._status = os.fdopen(status, "rb", buffering=0)
        # Through a file, so that the values of Secrets do not show in `ps`.
        with open(os.memfd_create("options"), "w+b") as options, log.open("ab") as output:
            options.write(b"".join(os.fsencode(option) + b"\0" for option in _options(launch)))
            options.seek(0)
            plumbing = ["--args", str(options.fileno()), "--json-status-fd", str(status_for_child)]
            try:
                self._bwrap = subprocess.Popen(
                    [program("bwrap"), *plumbing, "--", *launch.command],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env={},
                    pass_fds=[options.fileno(), status_for_child],
                )
            finally:
                os.close(status_for_child)

    async def wait(self) -> int | None:
        """Return the exit code, or None if the command could not be started."""
        reader = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._status
        )
        code = None
        async for line in reader:
            report = json.loads(line)
            self._pid = report.get("child-pid")
            code = report.get("exit-code")
            while self._pid and self._early_signals:
                self.signal(self._early_signals.pop(0))
        self._pid = None
        ended = await asyncio.to_thread(self._bwrap.wait)
        return 128 + signal.SIGKILL if ended < 0 else code

    def signal(self, number: int) -> None:
        if self._pid is None:
            self._early_signals.append(number)
        else:
            send(self._pid, number)

    def pids(self, name: str | None = None) -> list[int]:
        if self._pid is None:
            return []
        children: dict[int, list[int]] = {}
        names = {}
        for pid, parent, command in _processes():
            children.setdefault(parent, []).append(pid)
            names[pid] = command
        family = [self._pid]
        for pid in family:
            family.extend(children.get(pid, []))
        return [pid for pid in family if name in (None, names.get(pid))]

    def destroy(self) -> None:
        """Kill and reap at once, for the node's own exit."""
        self.signal(signal.SIGKILL)
        self._bwrap.kill()
        self._bwrap.wait()


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _processes() -> Iterator[tuple[int, int, str]]:
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            head, _, tail = Path(f"/proc/{entry}/stat").read_text(errors="replace").rpartition(")")
            yield int(entry), int(tail.split()[1]), head.partition("(")[2]


def _options(launch: Launch) -> Iterator[str | Path]:
    yield from _ISOLATION
    yield from ("--uid", str(launch.user), "--gid", str(launch.group), "--hostname", launch.hostname)
    if launch.root:
        yield from ("--bind", launch.root, "/")
    yield from ("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--dir", "/tmp")
    for target, destination in launch.image.links.items():
        yield from ("--symlink", destination, target)
    wanted = [*launch.image.binds, *(mount.target for mount in launch.mounts), launch.working_dir]
    for target, source in launch.image.binds.items():
        yield from _show(source, PurePosixPath(target), [PurePosixPath(path) for path in wanted])
    for mount in sorted(launch.mounts, key=lambda mount: len(PurePosixPath(mount.target).parts)):
        yield from ("--ro-bind" if mount.read_only else "--bind", mount.source, mount.target)
        if mount.target == "/tmp":  # A checkout may lie there, and the images are made of its folders.
            for target, source in launch.image.binds.items():
                if target.startswith("/tmp/"):
                    yield from ("--ro-bind", source, target)
    yield from ("--dir", launch.working_dir, "--chdir", launch.working_dir)
    if launch.read_only_root:
        yield from ("--remount-ro", "/")
    for name, value in launch.env.items():
        yield from ("--setenv", name, value)


def _show(source: Path, target: PurePosixPath, wanted: list[PurePosixPath]) -> Iterator[str | Path]:
    """Bind a folder whole; or entry by entry, if a mount point has to be made inside it."""
    inside = [path for path in wanted if path.is_relative_to(target)]
    if all((source / path.relative_to(target)).exists() for path in inside):
        yield from ("--ro-bind", source, str(target))
        return
    for entry in source.iterdir():
        if entry.is_symlink():
            yield from ("--symlink", entry.readlink(), str(target / entry.name))
        else:
            yield from _show(entry, target / entry.name, inside)
