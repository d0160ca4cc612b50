"""Run the process node: `python -m devenv.node KUBECONFIG FOLDER LOGS`."""

from __future__ import annotations

import asyncio
import logging
import os
import resource
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from devenv.cluster.api import Object
from devenv.node.client import Client
from devenv.node.control_server import ControlServer
from devenv.node.controls import SOCKET_NAME
from devenv.node.images import image_table
from devenv.node.kubelet_api import serve_logs
from devenv.node.pod import Pod
from devenv.node.registration import NODE_NAME, keep_alive, register
from devenv.node.services import Services
from devenv.node.surroundings import Surroundings


class Node:
    def __init__(self, kubeconfig: Path, folder: Path, logs: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        client = Client(kubeconfig)
        self._kubeconfig = kubeconfig
        self._pods: dict[str, Pod] = {}
        self._shared = Surroundings(client, image_table(), Services(client.port, self._ready), folder, logs)

    async def run(self) -> None:
        client, services = self._shared.client, self._shared.services
        # Handling these also keeps containers from inheriting them as ignored, as under nohup.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            asyncio.get_running_loop().add_signal_handler(number, self._exit)
        port = await serve_logs(self._kubeconfig, self._pods)
        await register(client, port)
        controls = ControlServer(self._shared, self._pods, self._restart)
        await asyncio.start_unix_server(controls.serve, self._shared.folder / SOCKET_NAME)
        await asyncio.gather(
            keep_alive(client, port),
            client.follow("services", services.changed, services.gone),
            client.follow("configmaps", self._source_changed, self._source_changed),
            client.follow("secrets", self._source_changed, self._source_changed),
            client.follow("pods", self._pod_changed, self._pod_gone, f"spec.nodeName={NODE_NAME}"),
        )

    def _pod_changed(self, manifest: Object) -> None:
        uid = manifest["metadata"]["uid"]
        if uid not in self._pods:
            self._pods[uid] = Pod(self._shared, manifest)
        self._pods[uid].changed(manifest)

    def _pod_gone(self, manifest: Object) -> None:
        if pod := self._pods.pop(manifest["metadata"]["uid"], None):
            pod.gone()

    def _source_changed(self, source: Object) -> None:
        for pod in self._pods.values():
            if pod.namespace == source["metadata"]["namespace"]:
                pod.source_changed(source["metadata"]["name"])

    def _ready(self, namespace: str) -> Iterator[tuple[Object, str]]:
        for pod in self._pods.values():
            if pod.namespace == namespace and pod.serving:
                yield pod.manifest, pod.ip

    def _kill_containers(self) -> None:
        for pod in self._pods.values():
            for container in pod.containers.values():
                if container.sandbox:
                    container.sandbox.destroy()

    def _exit(self) -> None:
        self._kill_containers()
        os._exit(0)  # Cancelling each pod's tasks would only make them report to a dying cluster.

    def _restart(self) -> None:
        self._kill_containers()
        os.execv(sys.executable, sys.orig_argv)


async def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**20), most_files))
    await Node(*map(Path, sys.argv[1:])).run()


if __name__ == "__main__":
    asyncio.run(main())
