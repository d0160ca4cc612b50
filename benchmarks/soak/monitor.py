"""Knows which JVMs run task code, without relying on the product.

Each JVM connects here directly, through the probe's step `check_in`, and never closes that connection.
The kernel does, when the JVM dies. A job is not told its try, so it gives the name of its pod instead.
"""

from __future__ import annotations

import contextlib
import select
import socket
import threading
from collections.abc import Callable, Container
from dataclasses import dataclass, field

BEGUN, MIDWAY, FINISHED = "begun", "midway", "finished"


@dataclass(eq=False)
class Jvm:
    try_id: str
    task_id: str
    connection: socket.socket
    pod: str | None = None
    """Of a job."""
    overlapped: bool = False
    """Another try of its task was alive when this one's code began."""
    stages: set[str] = field(default_factory=set)
    held: bool = False

    @property
    def alive(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLRDHUP)
        return not poll.poll(0)


class Monitor:
    def __init__(self, try_of_pod: Callable[[str], str]) -> None:
        self.orders: Callable[[Jvm, str], str] = lambda jvm, stage: ""
        """Says what a job is to do from a stage on."""
        self._try_of_pod = try_of_pod
        self._jvms: list[Jvm] = []
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def jvms_of(self, *try_ids: str) -> list[Jvm]:
        return [jvm for jvm in self._jvms if jvm.try_id in try_ids]

    def running(self) -> list[Jvm]:
        return [jvm for jvm in self._jvms if FINISHED not in jvm.stages and jvm.alive]

    def hold_one(self, eligible: Callable[[], Container[str]], timeout: float) -> Jvm | None:
        """Wait for an eligible try's JVM that is not yet midway, and have it wait there until `release`."""

        def candidate() -> Jvm | None:
            early = (jvm for jvm in self.running() if not (MIDWAY in jvm.stages or jvm.held))
            return next((jvm for jvm in early if jvm.try_id in eligible()), None)

        with self._changed:
            if jvm := self._changed.wait_for(candidate, timeout):
                jvm.held = True
            return jvm

    def release(self, jvm: Jvm) -> None:
        with self._changed:
            jvm.held = False
            self._changed.notify_all()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for jvm in self._jvms:
            self.release(jvm)
            jvm.connection.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        jvm = None
        with contextlib.suppress(OSError), connection.makefile() as lines:
            for name, task_id, stage in map(str.split, lines):
                jvm = jvm or self._add(name, task_id, connection)
                with self._changed:
                    jvm.stages.add(stage)
                    self._changed.notify_all()
                    while stage == MIDWAY and jvm.held:
                        self._changed.wait()
                connection.sendall(f"{self.orders(jvm, stage) if jvm.pod else ''}\n".encode())

    def _add(self, name: str, task_id: str, connection: socket.socket) -> Jvm:
        pod = name.partition("pod/")[2] or None
        jvm = Jvm(self._try_of_pod(pod) if pod else name, task_id, connection, pod)
        with self._changed:
            jvm.overlapped = any(other.task_id == task_id and other.alive for other in self._jvms)
            self._jvms.append(jvm)
        return jvm
