"""The JVM proxy's process. Loading it takes most of a warm start, so a worker keeps its next one ready."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_link.proxy import proxy_dir

_spares: defaultdict[int, list[ProxyProcess]] = defaultdict(list)
"""By process, since a forked child must not use its parent's."""


class ProxyProcess:
    """It waits for `assign`, and exits if its worker does, or after `proxy_dir.SPARE_LIFETIME`."""

    def __init__(self, process_group: int | None) -> None:
        self._started_at = time.monotonic()
        script = Path(proxy_dir.__file__).with_name("__main__.py")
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
        self._stdin, *self.sockets = ours
        """Our ends of its stdout, stderr, comm and logs."""

    @property
    def usable(self) -> bool:
        return (
            self.child.poll() is None and time.monotonic() - self._started_at < proxy_dir.SPARE_LIFETIME - 30
        )

    def assign(self, folder: str) -> None:
        self._send(folder)

    def dial_early(self, url: str, ca: str) -> None:
        # Airflow's supervisor notices a proxy that has died.
        with contextlib.suppress(OSError):
            self._send([url, ca])

    def proceed(self) -> None:
        """Have it connect if its folder has the config, and exit if not."""
        # Closing alone would not end the stream if a forked child had the socket too.
        with contextlib.suppress(OSError), self._stdin:
            self._stdin.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """Not TERM, since it would inherit a worker's ignoring of that."""
        self.child.kill()
        self.child.wait()
        for each in (self._stdin, *self.sockets):
            each.close()

    def _send(self, value: object) -> None:
        self._stdin.sendall(json.dumps(value).encode() + b"\n")


def start_proxy(folder: str, process_group: int | None) -> ProxyProcess:
    try:
        proxy = _take_spare() or ProxyProcess(process_group)
        proxy.assign(folder)
    except OSError as error:
        message = f"The worker cannot start its JVM proxy process: {error}. Check the worker's load."
        raise LaunchError(Reason.LINK_LOST, message) from None
    return proxy


def start_spare(process_group: int | None) -> None:
    if not (spares := _spares[os.getpid()]):
        # The next task tries again, and can say what is wrong.
        with contextlib.suppress(OSError):
            spares.append(ProxyProcess(process_group))


def _take_spare() -> ProxyProcess | None:
    with contextlib.suppress(IndexError):
        while not (spare := _spares[os.getpid()].pop()).usable:
            spare.kill()
        return spare
    return None
