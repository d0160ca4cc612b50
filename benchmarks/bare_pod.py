"""The least that starting a JVM in a pod can cost: one made straight through the API, with no operator."""

from __future__ import annotations

import contextlib
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from benchmarks.contenders import pod_spec
from benchmarks.workload import Workload
from devenv.cluster.api import Object
from devenv.release import Release
from jvmpods_operator.relay.certificates import CertificateAuthority

_TIMEOUT = 60
# Each container makes the FIFO, since either may start first.
_WAIT = 'mkfifo /jars/go 2>/dev/null; read -r _ </jars/go; exec "$@"'
_FETCH = """
import os, socket, ssl, sys
try:
    os.mkfifo("/jars/go")
except FileExistsError:
    pass
tls = ssl.create_default_context(cadata=sys.argv[2])
source = tls.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[1]))), server_hostname="relay")
with open("/jars/bench.jar", "wb") as jar:
    jar.write(source.makefile("rb").read())
open("/jars/go", "w").close()
"""


def start(release: Release, workload: Workload, *, sent: bool) -> tuple[float, float]:
    """Return when the pod was asked for, and when its JVM had connected.

    The JAR is on a volume, or else a second container gets it over TLS, unhashed, and then lets `java` run.
    """
    with contextlib.ExitStack() as stack:
        comm, logs, source = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3))
        for listener in (comm, logs, source):
            listener.settimeout(_TIMEOUT)
        flags = [f"--{name}=127.0.0.1:{s.getsockname()[1]}" for name, s in (("comm", comm), ("logs", logs))]
        java = ["java", "-classpath", "/jars/bench.jar", workload.main_class, *flags]
        spec = pod_spec(release, java)
        if sent:
            threads = stack.enter_context(ThreadPoolExecutor(1))
            _fetch_first(spec, release, source, _serve(threads, source, workload))
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "bare-"}, "spec": spec}
        began = time.time()
        made = release.cluster.create(pod, release.namespace)
        stack.callback(release.cluster.delete, "Pod", made["metadata"]["name"], release.namespace, grace=0)
        with comm.accept()[0], logs.accept()[0]:
            return began, time.time()


def _serve(threads: ThreadPoolExecutor, source: socket.socket, workload: Workload) -> str:
    """Return the CA to trust."""
    now = datetime.now(UTC)
    authority = CertificateAuthority.create(now)
    tls, jar = authority.server_context("relay", now), (workload.bundle / "bench.jar").read_bytes()

    def send() -> None:
        with tls.wrap_socket(source.accept()[0], server_side=True) as connection:
            connection.sendall(jar)

    threads.submit(send)
    return authority.public_pem


def _fetch_first(spec: Object, release: Release, source: socket.socket, ca: str) -> None:
    (java,) = spec["containers"]
    java["volumeMounts"] = [{"name": "jars", "mountPath": "/jars"}]
    java["command"] = ["sh", "-c", _WAIT, "sh", *java["command"]]
    fetch = ["python", "-S", "-c", _FETCH, str(source.getsockname()[1]), ca]
    spec["containers"].insert(
        0, {**java, "name": "fetch", "image": release.cluster.operator_image, "command": fetch}
    )
    spec["volumes"] = [{"name": "jars", "emptyDir": {}}]
