"""Tasks that go through a real operator and the real API server, but have no JVM.

Workers and pods are simulated, and speak the real protocol with real credentials. The pods exist in the
API, but name a scheduler that does not, so that no node runs them.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from devenv.jvm_tasks import manifest
from devenv.release import Release
from jvmpods_api.models import digest
from jvmpods_link.protocol.constants import PING_INTERVAL, TOKEN_AUDIENCE, Role, Topic
from jvmpods_link.protocol.messages import Channel, Frame, Notice, Report, decode, encode
from jvmpods_link.protocol.session import Session
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.websocket import WebSocket

_PAYLOAD = 16 * 1024
TIMEOUT = 1800


class End:
    """One connection to the relay. It does not redial, so a dropped link shows as a lost task."""

    def __init__(self, socket: WebSocket) -> None:
        self.session = Session(secrets.token_hex(8))
        self.status: dict[str, object] = {}
        self._socket = socket
        self._received: asyncio.Queue[bytes | OSError] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(socket.fileno(), self._read)
        self._pings = asyncio.create_task(self._ping())
        self._read()

    async def send(self, frame: Frame) -> None:
        self._socket.send(encode(frame))
        while self._socket.congested:
            await asyncio.sleep(0.001)
            self._socket.flush()

    async def until(self, condition: Callable[[], object]) -> None:
        while True:
            while (frame := self.session.next_frame()) is not None:
                await self.send(frame)
            if condition():
                return
            if isinstance(message := await self._received.get(), OSError):
                raise message
            frame = decode(message)
            if not isinstance(frame, Notice):
                self.session.receive(frame)
            elif frame.body["topic"] == Topic.PAIRED:
                self.session.paired()
            elif frame.body["topic"] == Topic.STATUS:
                self.status = frame.body["status"]
                if self.status["phase"] == "Failed":
                    raise RuntimeError(self.status["message"])

    async def take(self) -> bytes:
        await self.until(self.session.peek)
        payload = self.session.peek().payload
        self.session.consume()
        return payload

    def close(self) -> None:
        self._pings.cancel()
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _read(self) -> None:
        try:
            for message in self._socket.receive():
                self._received.put_nowait(message)
        except OSError as error:
            self._received.put_nowait(error)
            self.close()

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(PING_INTERVAL)
            with contextlib.suppress(OSError):  # Reading meets the same fault.
                self._socket.ping()


class SimulatedTasks:
    """A context manager. Each task has the same `jars` JARs, on a volume."""

    def __init__(self, release: Release, jars: int) -> None:
        self._release = release
        self._jars = list(map(_jar, range(jars)))
        self._threads = ThreadPoolExecutor(8)
        self._dialers = ThreadPoolExecutor(64)
        self._ends: list[End] = []
        self._ca = release.cluster.get("ConfigMap", "jvmpods-ca", release.namespace)["data"]["ca.crt"]
        self._url = f"wss://{release.relay_address}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._dialers.shutdown(cancel_futures=True)
        for end in self._ends:
            end.close()

    async def finish(self, proxy: End, sidecar: End) -> None:
        report = {"stage": "exited", "used": True, "code": 0}
        sidecar.session.write(Channel.EXIT, json.dumps(report).encode())
        await asyncio.gather(sidecar.until(lambda: sidecar.session.drained), self._hear_exit(proxy))
        await sidecar.send(Report({**report, "drained": True}))
        await proxy.until(lambda: proxy.status.get("phase") == "Succeeded")
        proxy.close()
        sidecar.close()

    async def start(self, number: int) -> tuple[End, End]:
        """Return the ends of the worker and of the pod, once a message has gone there and back."""
        cluster, namespace, secret = self._release.cluster, self._release.namespace, secrets.token_hex(16)
        instance = {"id": str(number), "key": digest(number), "dagId": "scale", "taskId": "t", "runId": "r"}
        body = manifest(
            spec={"schedulerName": "nobody"},
            purpose="Task",
            instance=instance,
            secretHash=hashlib.sha256(secret.encode()).hexdigest(),
            launchTimeoutSeconds=TIMEOUT,
        )
        body["spec"]["pod"] |= {
            "jarVolumes": [{"source": {"emptyDir": {}}, "workerPath": "/jars"}],
            "jars": self._jars,
        }
        made = (await self._call(cluster.create, body, namespace))["metadata"]
        reference = f"{namespace}/{made['name']}/{made['uid']}"
        launcher = await self._dial(Role.LAUNCHER, secret, reference)
        await launcher.until(lambda: launcher.status.get("podUid"))

        pod = {"apiVersion": "v1", "kind": "Pod", "name": launcher.status["podName"]}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/default/token"
        asked = {"spec": {"audiences": [TOKEN_AUDIENCE], "boundObjectRef": pod}}
        token = (await self._call(cluster.request, "POST", path, asked))["status"]["token"]
        sidecar = await self._dial(Role.SIDECAR, token)
        await sidecar.send(Report({"stage": "ready", "bootSeconds": 0.1}))
        await launcher.until(lambda: launcher.status["phase"] == "Ready")
        launcher.close()

        proxy = await self._dial(Role.PROXY, secret, reference)
        request = os.urandom(_PAYLOAD)
        proxy.session.write(Channel.COMM, request)
        _, reply = await asyncio.gather(self._echo(sidecar), proxy.take())
        if reply != request:
            raise RuntimeError("a task got another task's bytes")
        return proxy, sidecar

    async def _echo(self, sidecar: End) -> None:
        sidecar.session.write(Channel.COMM, await sidecar.take())
        await sidecar.until(lambda: True)

    async def _hear_exit(self, proxy: End) -> None:
        await proxy.take()
        await proxy.until(lambda: True)

    async def _call(self, function: Callable[..., dict], *arguments: object) -> dict:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def _dial(self, role: Role, credential: str, task: str = "") -> End:
        address = RelayAddress(self._url, role, lambda: self._ca, lambda: credential, task)
        while True:
            try:
                socket = await asyncio.get_running_loop().run_in_executor(self._dialers, WebSocket, address)
            except OSError as error:
                if isinstance(error, Refused) and error.status != 503:
                    raise
                await asyncio.sleep(0.25)
            else:
                self._ends.append(End(socket))
                return self._ends[-1]


def _jar(number: int) -> dict[str, object]:
    """With a path and a fingerprint as long as a real library's."""
    size = 1_000_000 + number
    path, mark = f"sales/lib/example-library-{number}-2.17.1.jar", f"{size}-{digest(number, length=24)}"
    return {"path": path, "fingerprint": mark, "size": size, "volume": 0}
