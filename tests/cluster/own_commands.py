"""What a container takes from its image. The process node and a kubelet must both give these answers."""

from typing import NamedTuple

from devenv.tools import busybox
from devenv.waiting import wait_for

_PASSWD = "root:x:0:0::/root:/bin/sh\norders:x:1000:2000::/home/orders:/bin/sh\n"
# Only root tries to write, since the process node has one real user for all files.
_SHOW = """#!/bin/busybox sh
user=$(busybox id -u) root=unknown
[ "$user" != 0 ] || { busybox mkdir /app/new 2>/dev/null && root=writable || root=read-only; }
echo "[$*] $user:$(busybox id -g) $(pwd) $HOME $EDITION $root"
"""
_COMMON = {"base": None, "env": {"PATH": "/app:/bin", "EDITION": "image"}}
_IMAGES = {
    "named": {"entrypoint": ["show", "entry"], "cmd": ["cmd"], "user": "orders", "working_dir": "/app"},
    "numbered": {"cmd": ["show", "cmd"], "user": "1234:5678", "working_dir": "/made/for/it"},
    "root": {"cmd": ["/app/show"]},
}


class Case(NamedTuple):
    image: str
    fields: dict
    answer: str
    """Its output, or why it waits."""


CASES = {
    "alone": Case("named", {}, "[entry cmd] 1000:2000 /app /home/orders image unknown"),
    "args": Case(
        "named",
        {"args": ["$(EDITION)"], "env": [{"name": "EDITION", "value": "pod"}], "workingDir": "/etc"},
        "[entry pod] 1000:2000 /etc /home/orders pod unknown",
    ),
    "command": Case(
        "named",
        {"command": ["show"], "securityContext": {"runAsUser": 0}},
        "[] 0:0 /app /root image writable",
    ),
    "no-entry-in-passwd": Case("numbered", {}, "[cmd] 1234:0 /made/for/it / image unknown"),
    "read-only": Case(
        "root", {"securityContext": {"readOnlyRootFilesystem": True}}, "[] 0:0 / /root image read-only"
    ),
    "non-root": Case(
        "named",
        {"securityContext": {"runAsNonRoot": True}},
        "container has runAsNonRoot and image has non-numeric user (orders), cannot verify user is non-root",
    ),
}


def answers(cluster, namespace, registry, timeout=60):
    """Run all cases as one pod, which pulls its images with a Secret."""
    files = {"/bin/busybox": busybox(), "/etc/passwd": _PASSWD, "/app/show": _SHOW}
    names = {name: registry.push(f"{name}:1", files, **_COMMON, **each) for name, each in _IMAGES.items()}
    names["named"] += f"@{registry.digest('named:1')}"
    registry.push("named:1", files, **_COMMON, cmd=["show", "moved"])
    cluster.create(registry.pull_secret("registry"), namespace)
    spec = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "imagePullSecrets": [{"name": "registry"}],
        "containers": [
            {"name": name, "image": names[case.image], **case.fields} for name, case in CASES.items()
        ],
    }
    cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "own"}, "spec": spec}, namespace)
    found = {}

    def settled():
        for status in cluster.get("Pod", "own", namespace)["status"].get("containerStatuses", []):
            name, waiting = status["name"], status["state"].get("waiting", {})
            if name not in found and (ended := status["state"].get("terminated")):
                found[name] = cluster.pod_log(namespace, "own", name).strip() or ended.get("message")
            elif waiting.get("reason", "ContainerCreating") != "ContainerCreating":
                found[name] = waiting.get("message", "").partition(" (pod: ")[0]
        return len(found) == len(CASES)

    wait_for(settled, "each container to end or to be refused", timeout)
    return found
