"""The node's side of controls.py: one JSON line in, one out."""

from __future__ import annotations

import asyncio
import hashlib
import inspect
import json
import time
from collections.abc import Callable
from pathlib import Path

from devenv import images
from devenv.cluster.api import Object
from devenv.node.container import Container
from devenv.node.images import Image, bare_java_image, java_image, operator_image
from devenv.node.layers import unpack
from devenv.node.pod import Pod
from devenv.node.surroundings import Surroundings
from devenv.tools import ROOT


class ControlServer:
    def __init__(self, node: Surroundings, pods: dict[str, Pod], restart: Callable[[], None]) -> None:
        self._node = node
        self._pods = pods
        self._restart = restart
        self._started_at = time.time()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            name, *args = json.loads(await reader.readline())
            result = getattr(self, f"do_{name}")(*args)
            answer = {"result": await result if inspect.isawaitable(result) else result}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        writer.write(json.dumps(answer).encode() + b"\n")
        writer.close()

    def do_pids(self, namespace: str, pod: str, container: str, process: str | None) -> list[int]:
        try:
            return self._container(namespace, pod, container).pids(process)
        except LookupError:
            return []

    def do_kill(self, namespace: str, pod: str, container: str, number: int, process: str | None) -> None:
        self._container(namespace, pod, container).kill(number, process)

    def do_oom_kill(self, namespace: str, pod: str, container: str, reason_after: float, code: int) -> None:
        self._container(namespace, pod, container).oom_kill(reason_after, code)

    def do_evict(self, namespace: str, pod: str, grace: float, reason_after: float) -> None:
        self._pod(namespace, pod).evict(grace, reason_after)

    def do_lose(self, namespace: str, pod: str) -> None:
        self._pod(namespace, pod).lose()

    def do_recover(self, namespace: str, name: str | None) -> None:
        for pod in self._pods.values():
            if pod.namespace == namespace and name in (None, pod.name):
                pod.recover()

    async def do_rotate_tokens(self, namespace: str, pod: str) -> None:
        await self._pod(namespace, pod).volumes.rotate_tokens()

    def do_publish_image(self, name: str, like: str) -> None:
        self._node.images[name] = self._node.images[like]

    def do_operator_image(self, checkout: str) -> str:
        if Path(checkout) == ROOT:
            return images.OPERATOR
        return self._publish(operator_image(Path(checkout)), "jvmpods", checkout)

    def do_add_java_image(self, name: str, home: str) -> None:
        self._node.images[name] = java_image(Path(home))

    async def do_build_image(self, config: Object, layer: str) -> str:
        image = await asyncio.to_thread(unpack, self._node, config, [Path(layer)])
        return self._publish(image, "built", config)

    def do_bare_java_image(self, home: str, env: dict[str, str], files: dict[str, str]) -> str:
        return self._publish(bare_java_image(Path(home), env, files), "java", home, env, files)

    async def do_forward(self, namespace: str, service: str, port: int) -> str:
        return await self._node.services.forward(namespace, service, port)

    def do_bypass_forwarder(self, namespace: str, service: str, port: int) -> tuple[str, str]:
        return self._node.services.bypass(namespace, service, port)

    def do_started_at(self) -> float:
        return self._started_at

    def do_restart(self) -> None:
        asyncio.get_running_loop().call_soon(self._restart)

    def _publish(self, image: Image, repository: str, *inputs: object) -> str:
        name = f"{repository}:{hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]}"
        self._node.images[name] = image
        return name

    def _pod(self, namespace: str, name: str) -> Pod:
        for pod in self._pods.values():
            if (pod.namespace, pod.name) == (namespace, name):
                return pod
        raise LookupError(f"the node has no pod {namespace}/{name}")

    def _container(self, namespace: str, pod: str, name: str) -> Container:
        return self._pod(namespace, pod).containers[name]
