"""The least that a cold start can cost in our design: the steps that it must take, with none of our code."""

from __future__ import annotations

import contextlib
import hashlib
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.bare_pod import create_pod
from benchmarks.contenders import pod_spec
from benchmarks.listeners import TIMEOUT, listening
from benchmarks.workload import Workload
from devenv.cluster.api import Object
from devenv.jvm_tasks import manifest
from devenv.release import Release
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE
from jvmpods_operator.relay.certificates import CertificateAuthority

_TASKS = "jvmtasks.jvmpods.dev"
_UNSERVED = "default"
"""A namespace that no operator watches."""
# Each container makes the FIFO, since either may start first.
_ENTRYPOINT = 'mkfifo "$0/go" 2>/dev/null; read -r ports <"$0/go" && exec "$@" $ports'


class BareLaunch:
    """This process is both worker and operator. All is prepared beforehand, so that `start` is what is timed.

    Nothing is planned, validated, verified or logged, and there is no HTTP.
    """

    def __init__(
        self, release: Release, workload: Workload, stack: contextlib.ExitStack, *, archive: bool
    ) -> None:
        self._release, self._stack = release, stack
        now = datetime.now(UTC)
        authority = CertificateAuthority.create(now)
        self._relay_tls = authority.server_context("relay", now)
        self._worker_tls = ssl.create_default_context(cadata=authority.public_pem)
        self._threads = stack.enter_context(ThreadPoolExecutor(1))
        self._relay = stack.enter_context(listening())
        self._address = self._relay.getsockname()
        files = [workload.bundle / "bench.jar", *([workload.sent_archive] if archive else [])]
        self._content = b"".join(file.read_bytes() for file in files)
        sidecar = [str(self._address[1]), authority.public_pem, str(workload.bundle), *map(_describe, files)]
        self._spec = _spec(release, workload, sidecar, archive=archive)
        self._events = stack.enter_context(release.cluster.watch(_TASKS, _UNSERVED))

    def start(self) -> None:
        """Return once the worker has heard that the JVM is ready."""
        cluster = self._release.cluster
        name = cluster.create(manifest(), _UNSERVED)["metadata"]["name"]
        self._stack.callback(cluster.delete, _TASKS, name, _UNSERVED)
        next(self._events)
        create_pod(self._release, self._spec, self._stack)
        sidecar = self._accept()
        sidecar.recv(16384)
        sidecar.sendall(self._content)
        # While the JVM boots, which leaves a core idle.
        dialling = self._threads.submit(self._dial)
        to_worker, worker = self._accept(), self._stack.enter_context(dialling.result())
        if not sidecar.recv(1):
            raise ConnectionError("The bare sidecar has ended before its JVM connected")
        cluster.patch(_TASKS, name, {"status": {"phase": "Ready"}}, _UNSERVED, subresource="status")
        to_worker.sendall(b"!")
        worker.recv(1)

    def _accept(self) -> ssl.SSLSocket:
        connection = self._relay.accept()[0]
        connection.settimeout(TIMEOUT)
        return self._stack.enter_context(self._relay_tls.wrap_socket(connection, server_side=True))

    def _dial(self) -> ssl.SSLSocket:
        connection = socket.create_connection(self._address, TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._worker_tls.wrap_socket(connection, server_hostname="relay")


def _describe(file: Path) -> str:
    facts = file.stat()
    return (
        f"{file.name}:{facts.st_size}:{hashlib.sha256(file.read_bytes()).hexdigest()}:{int(facts.st_mtime)}"
    )


def _spec(release: Release, workload: Workload, arguments: list[str], *, archive: bool) -> Object:
    # At the worker's own path, since the archive was made there.
    folder = str(workload.bundle)
    with_archive = [f"-XX:SharedArchiveFile={folder}/{workload.sent_archive.name}", "-Xshare:on"]
    flags = with_archive if archive else [f"-XX:DumpLoadedClassList={folder}/classes"]
    java = ["java", *flags, "-classpath", f"{folder}/bench.jar", workload.main_class]
    spec = pod_spec(release, ["sh", "-c", _ENTRYPOINT, folder, *java])
    shared = {"name": "shared", "mountPath": folder}
    spec["containers"][0]["volumeMounts"] = [shared]
    sidecar = {
        "name": "sidecar",
        "image": release.cluster.operator_image,
        "command": [
            "python",
            "-S",
            "-c",
            Path(__file__).with_name("bare_sidecar.py").read_text(),
            *arguments,
        ],
        "volumeMounts": [shared, {"name": "token", "mountPath": "/token"}],
    }
    token = {"serviceAccountToken": {"audience": TOKEN_AUDIENCE, "path": "token"}}
    volumes = [{"name": "shared", "emptyDir": {}}, {"name": "token", "projected": {"sources": [token]}}]
    containers = [sidecar, *spec["containers"]]
    return {**spec, "containers": containers, "volumes": volumes, "automountServiceAccountToken": False}
