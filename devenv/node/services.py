"""Addresses for pods and Services, and what stands in for DNS and kube-proxy."""

from __future__ import annotations

import asyncio
import functools
import ipaddress
import itertools
import logging
import random
from collections.abc import Callable, Iterable
from pathlib import Path

from devenv.cluster.api import Object
from devenv.node.forwarder import Address, listen
from devenv.node.registration import NODE_IP
from devenv.node.tasks import spawn

Key = tuple[str, str]


class Services:
    def __init__(self, api_port: int, ready_pods: Callable[[str], Iterable[tuple[Object, str]]]) -> None:
        self._api_port = api_port
        self._ready_pods = ready_pods
        # A random range, so that two clusters on one machine are unlikely to meet.
        first = ipaddress.IPv4Address(f"127.{random.randrange(16, 240)}.0.1")
        self._free = (str(first + offset) for offset in itertools.count())
        # A name keeps its address for good, so that hosts files need only ever be appended to.
        self._addresses: dict[Key, str] = {}
        self._bypasses: dict[Key, str] = {}
        self._services: dict[Key, Object] = {}
        self._listeners: dict[Key, dict[int, asyncio.Server]] = {}
        self._forwards: dict[tuple[Key, int], asyncio.Server] = {}
        self._hosts_files: dict[Path, tuple[str, set[Key]]] = {}
        self._lock = asyncio.Lock()

    def new_address(self) -> str:
        return next(self._free)

    def changed(self, service: Object) -> None:
        key = _key(service)
        self._services[key] = service
        if key not in self._addresses:
            self._addresses[key] = self.new_address()
        for path in self._hosts_files:
            self._append(path, [key])
        spawn(self._listen(key))

    def gone(self, service: Object) -> None:
        self._services.pop(_key(service), None)
        self._bypasses.pop(_key(service), None)
        spawn(self._listen(_key(service)))

    def keep_hosts_file(self, path: Path, namespace: str, own_lines: list[str]) -> None:
        path.write_text("".join(f"{line}\n" for line in ["127.0.0.1 localhost", *own_lines]))
        self._hosts_files[path] = (namespace, set())
        self._append(path, self._services)

    def forget_hosts_file(self, path: Path) -> None:
        self._hosts_files.pop(path, None)

    async def forward(self, namespace: str, name: str, port: int) -> str:
        key = (namespace, name)
        if (key, port) not in self._forwards:
            self._forwards[key, port] = await listen((NODE_IP, 0), functools.partial(self._pick, key, port))
        return f"{NODE_IP}:{self._forwards[key, port].sockets[0].getsockname()[1]}"

    def bypass(self, namespace: str, name: str, port: int) -> tuple[str, str]:
        key = (namespace, name)
        if (backend := self._pick(key, port)) is None or backend[1] != port:
            raise LookupError(f"no ready pod of {namespace}/{name} listens on the port {port} itself")
        self._bypasses[key] = backend[0]
        return backend[0], self._addresses[key]

    def _append(self, path: Path, keys: Iterable[Key]) -> None:
        own_namespace, written = self._hosts_files[path]
        with path.open("a") as hosts:
            for namespace, name in set(keys) - written:
                names = [f"{name}.{namespace}{end}" for end in (".svc.cluster.local", ".svc", "")]
                if namespace == own_namespace:
                    names.append(name)
                address = self._bypasses.get((namespace, name)) or self._addresses[namespace, name]
                hosts.write(f"{address} {' '.join(names)}\n")
                written.add((namespace, name))

    async def _listen(self, key: Key) -> None:
        async with self._lock:
            wanted = self._ports(key).keys()
            listeners = self._listeners.setdefault(key, {})
            for port in listeners.keys() - wanted:
                listeners.pop(port).close()
            for port in wanted - listeners.keys():
                try:
                    address = (self._addresses[key], port)
                    listeners[port] = await listen(address, functools.partial(self._pick, key, port))
                except OSError as error:  # Ports below 1024 need root.
                    logging.warning("Pods cannot reach %s/%s on port %d: %s", *key, port, error)

    def _ports(self, key: Key) -> dict[int, int | str]:
        ports = self._services[key]["spec"].get("ports", []) if key in self._services else []
        return {port["port"]: port["targetPort"] for port in ports if port["protocol"] == "TCP"}

    def _pick(self, key: Key, port: int) -> Address | None:
        if key == ("default", "kubernetes"):
            return NODE_IP, self._api_port
        target = self._ports(key).get(port)
        if not target or not (selector := self._services[key]["spec"].get("selector")):
            return None
        backends = [
            (ip, number)
            for pod, ip in self._ready_pods(key[0])
            if selector.items() <= pod["metadata"].get("labels", {}).items()
            and (number := port_number(target, pod["spec"]["containers"]))
        ]
        return random.choice(backends) if backends else None


def port_number(port: int | str, containers: list[Object]) -> int | None:
    if isinstance(port, int):
        return port
    declared = (each for container in containers for each in container.get("ports", []))
    return next((each["containerPort"] for each in declared if each.get("name") == port), None)


def _key(service: Object) -> Key:
    return service["metadata"]["namespace"], service["metadata"]["name"]
