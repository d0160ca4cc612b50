"""The JVM proxy's process, which Airflow's supervisor takes for an SDK task's JVM."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.launch.run import Run
from jvmpods_link.proxy import control
from jvmpods_link.proxy.values import Lost, Outcome

KILLED = Lost("the worker's JVM proxy process was killed")
_LAST_WORDS_TIMEOUT = 10.0
_spares: dict[int, list[ProxyProcess]] = {}
"""By the worker's process, since a forked child must not use its parent's."""


@contextlib.contextmanager
def proxy_process(process_group: int | None) -> Iterator[ProxyProcess]:
    """Python's start would be a quarter of a warm task's, so a worker keeps a spare for its next task.

    Many workers run one task only, so that begins with the second.
    """
    is_reused = os.getpid() in _spares
    spares = _spares.setdefault(os.getpid(), [])
    if spares and spares[-1].child.poll() is not None:
        spares.pop().close()
    with contextlib.closing(spares.pop() if spares else ProxyProcess(process_group)) as proxy:
        yield proxy
    if is_reused:
        # The next task tries again, and can say what is wrong.
        with contextlib.suppress(LaunchError):
            spares.append(ProxyProcess(process_group))


class ProxyProcess:
    """It serves one task, and exits if its worker does."""

    def __init__(self, process_group: int | None) -> None:
        self._outcome: Outcome = KILLED
        self._listener: threading.Thread | None = None
        try:
            self._spawn(process_group)
        except OSError as error:
            message = f"The worker cannot start its JVM proxy process: {error}. Check the worker's load."
            raise LaunchError(Reason.LINK_LOST, message) from None

    def connect(self, run: Run, is_wanted: Callable[[], bool]) -> None:
        """When a durable task's proxy gets a signal, `is_wanted` says whether it leaves the JVM running."""
        control.send(self._control, run.link_config())
        run.heartbeats.on_sent = partial(control.send, self._control)
        self._listener = threading.Thread(target=self._listen, args=(run, is_wanted), daemon=True)
        self._listener.start()

    def leave(self) -> None:
        """Have it exit, and leave the JVM running."""
        control.send(self._control, control.Order.LEAVE)

    def dismiss(self) -> None:
        """Have it exit without a link."""
        # Closing alone would not end the stream if a forked child had the socket too.
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def outcome(self) -> Outcome | None:
        """For a process that has exited. Return None if it never had a link."""
        if self._listener is None:
            return None
        self._listener.join(_LAST_WORDS_TIMEOUT)
        return self._outcome

    def close(self) -> None:
        """Not TERM, since it would inherit a worker's ignoring of that."""
        self.child.kill()
        self.child.wait()
        self.dismiss()
        for each in (self._control, *self.sockets):
            each.close()

    def _spawn(self, process_group: int | None) -> None:
        script = Path(control.__file__).with_name("__main__.py")
        with contextlib.ExitStack() as on_error, contextlib.ExitStack() as its_ends:
            ours, descriptors = [], []
            for _ in range(5):
                near, far = socket.socketpair()
                ours.append(on_error.enter_context(near))
                descriptors.append(its_ends.enter_context(far).fileno())
            stdin, stdout, stderr, *passed = descriptors
            self.child = subprocess.Popen(
                # Isolated and without site-packages, which makes it start in a fraction of the time.
                [sys.executable, "-I", "-S", script, script.parents[2], *map(str, passed)],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=passed,
                process_group=process_group,
            )
            on_error.pop_all()
        self._control, *self.sockets = ours
        """Our ends of its stdout, stderr, comm and logs."""

    def _listen(self, run: Run, is_wanted: Callable[[], bool]) -> None:
        def answer() -> None:
            control.send(self._control, control.Order.LEAVE if is_wanted() else control.Order.STOP)

        for message in control.received(self._control):
            if isinstance(message, bool):
                run.heartbeats.relay_changed(message)
            elif message == control.SIGNALLED:
                # Airflow may take long to answer, and the JVM may end meanwhile.
                threading.Thread(target=answer, daemon=True).start()
            else:
                self._outcome = message
                return
