"""The Node object and its Lease."""

from __future__ import annotations

import asyncio
import contextlib
import os

from devenv.cluster.api import ApiError
from devenv.node.client import Client, now

NODE_NAME = "process-node"
NODE_IP = "127.0.0.1"
# Nothing enforces requests or limits here, so there is no reason to keep a pod waiting.
CAPACITY = {"pods": "1200", "cpu": "2000", "memory": "4Ti", "ephemeral-storage": "4Ti"}

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


async def register(client: Client, port: int) -> None:
    labels = {
        "kubernetes.io/hostname": NODE_NAME,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "arm64" if os.uname().machine == "aarch64" else "amd64",
    }
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    status = {
        "capacity": CAPACITY,
        "allocatable": CAPACITY,
        "addresses": [{"type": "InternalIP", "address": NODE_IP}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", **times}],
    }
    lease = {"holderIdentity": NODE_NAME, "leaseDurationSeconds": 40}
    with contextlib.suppress(ApiError):  # They exist after a restart.
        await client.request("POST", "/api/v1/nodes", {"metadata": {"name": NODE_NAME, "labels": labels}})
        await client.request("POST", _LEASES, {"metadata": {"name": NODE_NAME}, "spec": lease})
    await client.request("PATCH", f"/api/v1/nodes/{NODE_NAME}/status", {"status": status})
    # The node controller would take five seconds to lift the taint that a new node gets.
    await client.request("PATCH", f"/api/v1/nodes/{NODE_NAME}", {"spec": {"taints": None}})


async def keep_alive(client: Client, port: int) -> None:
    while True:
        renewal = {"spec": {"renewTime": now().replace("Z", ".000000Z")}}
        await client.request("PATCH", f"{_LEASES}/{NODE_NAME}", renewal)
        await asyncio.sleep(10)
        # A suspended laptop misses renewals, and the controller then marks the node as unknown.
        node = await client.request("GET", f"/api/v1/nodes/{NODE_NAME}")
        if not any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"]["conditions"]):
            await register(client, port)
