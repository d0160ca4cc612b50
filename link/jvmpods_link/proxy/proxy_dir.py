"""The private folder through which the coordinator and the JVM proxy talk.

The task's secret travels in it because arguments and the environment are visible to other processes.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

SPARE_LIFETIME = 300.0
"""Seconds for which a JVM proxy that has no folder yet waits for a task."""
RELAY_DOWN = "relay-down"
"""The JVM proxy's flag. While it is raised, the coordinator sends heartbeats through the Kubernetes API."""
HEARTBEAT_FAILING = "heartbeat-failing"
"""The coordinator's flag."""


class ProxyDir:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    @property
    def has_config(self) -> bool:
        return os.path.exists(self._path("config"))

    def write_config(self, config: dict[str, Any]) -> None:
        self._write("config", json.dumps(config))

    def read_config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads(self._read("config"))
        os.unlink(self._path("config"))
        return config

    def ca(self) -> str:
        return self._read("ca")

    def set_ca(self, ca: str) -> None:
        self._write("ca", ca)

    def request_ca_refresh(self) -> None:
        """Ask the coordinator to look the CA up again: the JVM proxy cannot reach the Kubernetes API."""
        self._write("refresh-ca", "")

    def take_ca_refresh_request(self) -> bool:
        try:
            os.unlink(self._path("refresh-ca"))
        except FileNotFoundError:
            return False
        return True

    def set_flag(self, name: str, raised: bool) -> None:
        if raised:
            self._write(name, "")
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path(name))

    def flag(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def set_outcome(self, outcome: dict[str, Any]) -> None:
        self._write("outcome", json.dumps(outcome))

    def outcome(self) -> dict[str, Any] | None:
        """Return None if the JVM proxy was killed before it could tell."""
        try:
            outcome: dict[str, Any] = json.loads(self._read("outcome"))
        except FileNotFoundError:
            return None
        return outcome

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self.folder):
                os.unlink(self._path(name))
            os.rmdir(self.folder)

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def _read(self, name: str) -> str:
        with open(self._path(name), encoding="utf-8") as file:
            return file.read()

    def _write(self, name: str, text: str) -> None:
        with open(self._path(f"{name}.new"), "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(self._path(f"{name}.new"), self._path(name))
