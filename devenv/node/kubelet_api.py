"""The one part of a kubelet's API that the node has: a container's log, as it stands."""

from __future__ import annotations

import socket
import ssl
import tempfile
from pathlib import Path

from aiohttp import web

from devenv.cluster.kubeconfig import Kubeconfig
from devenv.cluster.pki import Authority
from devenv.node.pod import Pod
from devenv.node.registration import NODE_IP, NODE_NAME


async def serve_logs(kubeconfig: Path, pods: dict[str, Pod]) -> int:
    """Return the port, which only a client of the cluster's CA can use."""

    async def container_log(request: web.Request) -> web.Response:
        namespace, name, container = request.match_info.values()
        if unknown := request.query.keys() - {"tailLines", "limitBytes", "stream"}:
            raise web.HTTPBadRequest(text=f"the process node does not know {sorted(unknown)}")
        pod = next((pod for pod in pods.values() if (pod.namespace, pod.name) == (namespace, name)), None)
        if pod is None or not (log := pod.logs / f"{container}.log").exists():
            raise web.HTTPBadRequest(text=f'container "{container}" in pod "{name}" is waiting to start')
        with log.open("rb") as file:
            lines = file.readlines()
        tail = lines[max(len(lines) - int(request.query.get("tailLines", len(lines))), 0) :]
        return web.Response(body=b"".join(tail)[: int(request.query.get("limitBytes", 2**62))])

    application = web.Application()
    application.add_routes([web.get("/containerLogs/{namespace}/{pod}/{container}", container_log)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    listener = socket.create_server((NODE_IP, 0))
    await web.SockSite(runner, listener, ssl_context=_tls(kubeconfig)).start()
    return listener.getsockname()[1]


def _tls(kubeconfig: Path) -> ssl.SSLContext:
    """Self-signed, as a kubelet's is by default."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    for authority in Kubeconfig(kubeconfig).ssl_context().get_ca_certs(binary_form=True):
        context.load_verify_locations(cadata=authority)
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(Authority().issue(NODE_NAME, hosts=[NODE_IP])))
        file.flush()
        context.load_cert_chain(file.name)
    return context
