"""The operator's reading of the Pod Security Standards, against the API server's own admission."""

import pytest

from devenv.cluster.api import ApiError
from devenv.policies import HOME, apparmor, recipe, settings, spec, task, volume
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.merge import merge
from jvmpods_api.policy import pod_security
from jvmpods_operator.plan.policy import check_pod

LOCAL = {"type": "Localhost", "localhostProfile": "mine"}
UNCONFINED = {"type": "Unconfined"}
UNSAFE_SYSCTLS = ["kernel.msgmax", "net.core.somaxconn", "net/ipv4/tcp_syncookies"]
SYSCTLS_SINCE_1_37 = {"net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"}
CAPABILITIES = ["ALL", "NET_RAW", "SYS_ADMIN", "chown", *sorted(pod_security._BASELINE_CAPABILITIES)]

POD_CONTEXTS = [
    None,
    {"runAsNonRoot": None},
    {"runAsNonRoot": False},
    {"runAsUser": 0},
    {"runAsGroup": 0, "fsGroup": 0, "supplementalGroups": [0]},
    {"seLinuxOptions": {"type": "spc_t"}},
    {"seLinuxOptions": {"level": "s0:c1"}},
    {"appArmorProfile": UNCONFINED},
    *({"seccompProfile": profile} for profile in (None, LOCAL, UNCONFINED)),
    *(
        {"sysctls": [{"name": name, "value": "1"}]}
        for name in [*UNSAFE_SYSCTLS, *sorted(pod_security._SAFE_SYSCTLS - SYSCTLS_SINCE_1_37)]
    ),
]
CONTAINER_CONTEXTS = [
    None,
    {"privileged": True, "allowPrivilegeEscalation": None},
    {"runAsUser": 0},
    {"runAsNonRoot": False},
    {"readOnlyRootFilesystem": False, "procMount": "Default"},
    {"capabilities": {"drop": ["NET_RAW"]}},
    *({"allowPrivilegeEscalation": allowed} for allowed in (None, True)),
    *({"capabilities": {"add": [name]}} for name in CAPABILITIES),
    *({key: profile} for key in ("seccompProfile", "appArmorProfile") for profile in (LOCAL, UNCONFINED)),
    *({"seLinuxOptions": {"type": name}} for name in ("spc_t", *pod_security._SELINUX_TYPES)),
    *({"seLinuxOptions": {key: "mine"}} for key in ("user", "role")),
]
VOLUMES = {
    "hostPath": {"path": "/srv"},
    "nfs": {"server": "nfs", "path": "/"},
    "csi": {"driver": "example.com"},
    "configMap": {"name": "c"},
    "secret": {"secretName": "s"},
    "persistentVolumeClaim": {"claimName": "c"},
    "downwardAPI": {},
}
ELSEWHERE = {"host": "elsewhere.example", "port": 80}
TEMPLATES = [
    {},
    spec(hostNetwork=True),
    spec(hostIPC=True),
    spec(initContainers=[{"name": "plain", "image": "x"}]),
    spec(initContainers=[{"name": "i", "image": "x", "securityContext": {"privileged": True}}]),
    merge(spec(securityContext=None), task(securityContext=None), keep_nulls=True),
    merge(
        spec(securityContext=None),
        task(securityContext={"runAsNonRoot": True, "seccompProfile": LOCAL}),
        keep_nulls=True,
    ),
    task(ports=[{"containerPort": 80}]),
    task(ports=[{"containerPort": 80, "hostPort": 80}]),
    task(readinessProbe={"httpGet": {"port": 80}}),
    task(livenessProbe={"tcpSocket": ELSEWHERE}),
    task(lifecycle={"preStop": {"httpGet": ELSEWHERE}}),
    *(apparmor("task", profile) for profile in ("runtime/default", "localhost/mine", "unconfined")),
    *(volume(**{kind: source}) for kind, source in VOLUMES.items()),
    *(spec(securityContext=context) for context in POD_CONTEXTS),
    *(task(securityContext=context) for context in CONTAINER_CONTEXTS),
]


def admits(cluster, namespace, pod):
    try:
        cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict", pod)
    except ApiError as error:
        if "violates PodSecurity" not in error.message:
            raise
        return False
    return True


@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_our_verdict_on_each_pod_is_the_api_servers(cluster, request, level):
    namespace = cluster.create_namespace(labels={"pod-security.kubernetes.io/enforce": level})
    request.addfinalizer(lambda: cluster.delete_namespace(namespace))
    chosen = settings(pod_security=level, volume_types=["*"], secrets=["*"], claims=["*"])
    pods = [build_pod(recipe(template), chosen.pods, {"name": "p"}) for template in TEMPLATES]
    pods.append(build_pod(recipe(imageHasShell=False), PodSettings(run_as_user=None), {"name": "p"}))

    verdicts = [admits(cluster, namespace, pod) for pod in pods]
    assert (verdicts[0], verdicts[1], verdicts[-1]) == (True, False, True)
    assert [
        (template, admitted)
        for template, pod, admitted in zip([*TEMPLATES, "no user"], pods, verdicts, strict=True)
        if admitted != (check_pod(pod, HOME, chosen) is None)
    ] == []
