"""The worker's other way to the operator, through the API server, for as long as its link has no relay."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.launch.task import JvmTask

_CHECK_INTERVAL = 1.0
_LONGEST_INTERVAL = 5.0


class Heartbeats:
    """They are needed from the start: a task may wait long for Airflow's API before it has a link."""

    def __init__(self, task: JvmTask) -> None:
        self.on_sent: Callable[[str | None], object] = lambda ca: None
        """Is given the relay's present CA, or None after a failure."""
        self._task = task
        self._needed = True
        self._stopped = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def relay_changed(self, reached: bool) -> None:
        self._needed = not reached

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        due_at = 0.0
        while not self._stopped.wait(_CHECK_INTERVAL):
            if self._needed and time.monotonic() >= due_at:
                grace = self._task.relay.worker_grace_seconds or math.inf
                due_at = time.monotonic() + min(_LONGEST_INTERVAL, grace / 4)
                self.on_sent(self._send())

    def _send(self) -> str | None:
        try:
            self._task.heartbeat()
        except (ApiError, LaunchError, OSError):
            return None
        return self._task.relay.ca
