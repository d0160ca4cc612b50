"""Tasks that go through a real operator and the real API server, but have no JVM.

Workers and pods are simulated, and speak the real protocol with real credentials. The pods exist in the
API, but name a scheduler that does not, so that no node runs them.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import secrets
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import aiohttp
import psutil

from devenv.jvm_tasks import manifest
from devenv.release import Release
from jvmpods_api.models import digest
from jvmpods_link.protocol.constants import LINK_PATH, PING_INTERVAL, TOKEN_AUDIENCE, Role, Topic
from jvmpods_link.protocol.messages import Channel, Frame, Notice, Report, decode, encode
from jvmpods_link.protocol.session import Session
from jvmpods_link.transport.relay_address import RelayAddress

_PAYLOAD = 16 * 1024
TIMEOUT = 1800


class End:
    """One connection to the relay. It does not redial, so a dropped link shows as a lost task."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.session = Session(secrets.token_hex(8))
        self.status: dict[str, object] = {}
        self._socket = socket
        self._pings = asyncio.create_task(self._ping())

    async def send(self, frame: Frame) -> None:
        await self._socket.send_bytes(encode(frame))

    async def until(self, condition: Callable[[], object]) -> None:
        while True:
            while (frame := self.session.next_frame()) is not None:
                await self.send(frame)
            if condition():
                return
            frame = decode(await self._socket.receive_bytes())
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

    async def close(self) -> None:
        self._pings.cancel()
        await self._socket.close()

    async def _ping(self) -> None:
        while not self._socket.closed:
            await asyncio.sleep(PING_INTERVAL)
            await self._socket.ping()


class SimulatedTasks:
    """A context manager. Each task has the same `jars` JARs, on a volume."""

    def __init__(self, release: Release, jars: int = 1) -> None:
        self._release = release
        self._jars = list(map(_jar, range(jars)))
        self._threads = ThreadPoolExecutor(8)
        ca = release.cluster.get("ConfigMap", "jvmpods-ca", release.namespace)["data"]["ca.crt"]
        self._tls = ssl.create_default_context(cadata=ca)
        self._tls.check_hostname = False
        self._url = f"wss://{release.relay_address}"

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self._tls, limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        await self._http.close()

    async def finish(self, proxy: End, sidecar: End) -> None:
        report = {"stage": "exited", "used": True, "code": 0}
        sidecar.session.write(Channel.EXIT, json.dumps(report).encode())
        await asyncio.gather(sidecar.until(lambda: sidecar.session.drained), self._hear_exit(proxy))
        await sidecar.send(Report({**report, "drained": True}))
        await proxy.until(lambda: proxy.status.get("phase") == "Succeeded")
        await asyncio.gather(proxy.close(), sidecar.close())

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
        await launcher.close()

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
        headers = RelayAddress(self._url, role, str, lambda: credential, task).headers()
        while True:
            try:
                return End(await self._http.ws_connect(self._url + LINK_PATH, headers=headers))
            except aiohttp.ClientError as error:
                if getattr(error, "status", 503) != 503:
                    raise
                await asyncio.sleep(0.25)


def operator_process(release: Release) -> psutil.Process:
    return psutil.Process(release.cluster.node.pids(release.namespace, release.leader(), "operator")[0])


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _jar(number: int) -> dict[str, object]:
    """With a path and a fingerprint as long as a real library's."""
    size = 1_000_000 + number
    path, mark = f"sales/lib/example-library-{number}-2.17.1.jar", f"{size}-{digest(number, length=24)}"
    return {"path": path, "fingerprint": mark, "size": size, "volume": 0}
