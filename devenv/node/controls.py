"""What a test can do to the process node, from any process."""

from __future__ import annotations

import json
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any

from devenv import oci
from devenv.waiting import wait_for

SOCKET_NAME = "control.sock"


class NodeError(RuntimeError):
    pass


class NodeControls:
    def __init__(self, folder: Path) -> None:
        self._socket = folder / SOCKET_NAME

    def pids(self, namespace: str, pod: str, container: str, *, process: str | None = None) -> list[int]:
        """Return this machine's ids of a container's processes, its PID 1 first; or of those with a name."""
        return self._call("pids", namespace, pod, container, process)

    def kill(
        self,
        namespace: str,
        pod: str,
        container: str,
        number: int = signal.SIGKILL,
        *,
        process: str | None = None,
    ) -> None:
        """Signal a container's PID 1, or its processes with a name such as "java"."""
        self._call("kill", namespace, pod, container, number, process)

    def oom_kill(
        self, namespace: str, pod: str, container: str, *, reason_after: float = 0, exit_code: int = 137
    ) -> None:
        """Kill a container as the kernel would. For `reason_after` seconds its status does not say why."""
        self._call("oom_kill", namespace, pod, container, reason_after, exit_code)

    def evict(self, namespace: str, pod: str, *, grace: float = 0, reason_after: float = 0) -> None:
        """Stop a pod as a kubelet does when memory is short. The reason may follow the containers' ends."""
        self._call("evict", namespace, pod, grace, reason_after)

    def lose(self, namespace: str, pod: str) -> None:
        """Freeze a pod and report no more on it, as if its node had gone. A forced deletion kills it."""
        self._call("lose", namespace, pod)

    def recover(self, namespace: str, pod: str | None = None) -> None:
        """Undo `lose`, for one pod or for all in the namespace."""
        self._call("recover", namespace, pod)

    def rotate_tokens(self, namespace: str, pod: str) -> None:
        """Replace a pod's projected tokens now."""
        self._call("rotate_tokens", namespace, pod)

    def publish_image(self, name: str, *, like: str) -> None:
        """Let pulls of `name` succeed from now on, for all namespaces, with the content of another image."""
        self._call("publish_image", name, like)

    def operator_image(self, checkout: Path) -> str:
        """Return the name of an image made of that checkout's source and its `.venv`."""
        return self._call("operator_image", str(checkout))

    def add_java_image(self, name: str, home: Path) -> None:
        self._call("add_java_image", name, str(home))

    def build_image(self, files: oci.Files | None = None, **settings: Any) -> str:
        """Return the name of an image that the node has. The arguments are those of `oci.build`."""
        image = oci.build(files, **settings)
        with tempfile.NamedTemporaryFile(dir=self._socket.parent) as layer:
            Path(layer.name).write_bytes(image.layer)
            return self._call("build_image", image.config, layer.name)

    def bare_java_image(
        self, home: Path, env: dict[str, str] | None = None, files: dict[str, Path] | None = None
    ) -> str:
        """Return the name of an image of that JDK with no locale, those variables and those files."""
        paths = {target: str(source) for target, source in (files or {}).items()}
        return self._call("bare_java_image", str(home), env or {}, paths)

    def forward(self, namespace: str, service: str, port: int) -> str:
        return self._call("forward", namespace, service, port)

    def bypass_forwarder(self, namespace: str, service: str, port: int) -> tuple[str, str]:
        """Lead all new pods straight to one pod of the Service. Return its IP and the forwarder's."""
        pod_ip, forwarder_ip = self._call("bypass_forwarder", namespace, service, port)
        return pod_ip, forwarder_ip

    def started_at(self) -> float | None:
        """Return when the node started, or None if it does not answer."""
        try:
            return self._call("started_at")
        except (OSError, NodeError):
            return None

    def restart(self) -> None:
        """Reload the node's code. As in a reboot, every container of every namespace dies."""
        before = self.started_at()
        self._call("restart")
        wait_for(lambda: self.started_at() not in (None, before), "the node to restart")

    def _call(self, *request: object) -> Any:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(str(self._socket))
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile() as answers:
                answer = json.loads(answers.readline() or '{"error": "The node did not answer"}')
        if "error" in answer:
            raise NodeError(answer["error"])
        return answer["result"]
