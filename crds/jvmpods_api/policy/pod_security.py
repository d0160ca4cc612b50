"""Kubernetes' Pod Security Standards, as the admission plugin of 1.37 applies them to Linux pods."""

from __future__ import annotations

from collections.abc import Iterator

from jvmpods_api.models import Json
from jvmpods_api.pod.template import containers

APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"

RESTRICTED_VOLUME_TYPES = {
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
}
_BASELINE_CAPABILITIES = {
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
}
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
}
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_CONFINED = ("RuntimeDefault", "Localhost")


def host_access(pod: Json) -> Iterator[str]:
    """The controls of `baseline` that keep a pod from the node's files and network."""
    spec = pod["spec"]
    yield from (key for key in ("hostNetwork", "hostIPC", "hostPID") if spec.get(key))
    if any("hostPath" in volume_types(volume) for volume in spec.get("volumes") or []):
        yield "a hostPath volume"
    for container in containers(pod):
        if any(port.get("hostPort") for port in container.get("ports") or []):
            yield f"a hostPort (container {container['name']})"
        if any(action.get("host") for action in _network_actions(container)):
            yield f"a probe or hook that names a host (container {container['name']})"


def privileges(pod: Json) -> Iterator[str]:
    """The other controls of `baseline`."""
    for key, value in (pod["metadata"].get("annotations") or {}).items():
        if key.startswith(APPARMOR_ANNOTATION) and not (
            value in ("", "runtime/default") or value.startswith("localhost/")
        ):
            yield f"the AppArmor profile {value} (annotation {key})"
    for sysctl in security_context(pod["spec"]).get("sysctls") or []:
        if sysctl["name"] not in _SAFE_SYSCTLS:
            yield f"the sysctl {sysctl['name']}"
    for where, context in _contexts(pod):
        yield from (f"{what} ({where})" for what in context_privileges(context))
        if not _has_user_namespace(pod) and context.get("procMount") not in (None, "Default"):
            yield f"procMount ({where})"


def context_privileges(context: Json) -> Iterator[str]:
    if context.get("privileged"):
        yield "privileged"
    for capability in sorted(_capabilities(context, "add") - _BASELINE_CAPABILITIES):
        yield f"the capability {capability}"
    selinux = context.get("seLinuxOptions") or {}
    if selinux.get("type") not in _SELINUX_TYPES or selinux.get("user") or selinux.get("role"):
        yield "an SELinux type, user or role"
    if (context.get("windowsOptions") or {}).get("hostProcess"):
        yield "hostProcess"
    for key in ("seccompProfile", "appArmorProfile"):
        if context.get(key) is not None and context[key].get("type") not in _CONFINED:
            yield f"an unconfined {key}"


def beyond_restricted(pod: Json) -> Iterator[str]:
    """What `baseline` allows and `restricted` does not."""
    for volume in pod["spec"].get("volumes") or []:
        for kind in sorted(volume_types(volume) - RESTRICTED_VOLUME_TYPES):
            yield f"a volume of type {kind}"
    for where, context in _contexts(pod):
        if not _has_user_namespace(pod) and (
            context.get("runAsUser") == 0 or context.get("runAsNonRoot") is False
        ):
            yield f"the root user ({where})"
    for container in containers(pod):
        context = effective_context(pod, container)
        faults = {
            "a container without runAsNonRoot: true": not (
                context.get("runAsNonRoot") or _has_user_namespace(pod)
            ),
            "a container without allowPrivilegeEscalation: false": (
                context.get("allowPrivilegeEscalation") is not False
            ),
            "a container that does not drop ALL capabilities": "ALL" not in _capabilities(context, "drop"),
            "added capabilities": _capabilities(context, "add") - {"NET_BIND_SERVICE"},
            "a container without a seccompProfile": not context.get("seccompProfile"),
            "procMount": context.get("procMount") not in (None, "Default"),
        }
        yield from (f"{what} (container {container['name']})" for what, found in faults.items() if found)


def volume_types(volume: Json) -> set[str]:
    return {kind for kind, source in volume.items() if kind != "name" and source is not None}


def security_context(owner: Json) -> Json:
    return {key: value for key, value in (owner.get("securityContext") or {}).items() if value is not None}


def effective_context(pod: Json, container: Json) -> Json:
    """A container's own settings, and the pod's for those that it leaves out."""
    return {**security_context(pod["spec"]), **security_context(container)}


def _contexts(pod: Json) -> Iterator[tuple[str, Json]]:
    yield "the pod", security_context(pod["spec"])
    for container in containers(pod):
        yield f"container {container['name']}", security_context(container)


def _capabilities(context: Json, change: str) -> set[str]:
    return set((context.get("capabilities") or {}).get(change) or [])


def _has_user_namespace(pod: Json) -> bool:
    return pod["spec"].get("hostUsers") is False


def _network_actions(container: Json) -> Iterator[Json]:
    probes = [container.get(key) for key in ("livenessProbe", "readinessProbe", "startupProbe")]
    hooks = [(container.get("lifecycle") or {}).get(key) for key in ("postStart", "preStop")]
    for handler in filter(None, [*probes, *hooks]):
        yield from filter(None, [handler.get("httpGet"), handler.get("tcpSocket")])
