"""What a pod uses beyond its namespace's policy."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from jvmpods_api.models import Json
from jvmpods_api.names import FILES_CONTAINER, SPARK_DRIVER, SPARK_LABEL
from jvmpods_api.pod.build import PodSettings
from jvmpods_api.pod.template import RESERVED_PREFIX, containers, is_reserved_container
from jvmpods_api.policy import max_resources, pod_security
from jvmpods_api.policy.model import Policy
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE

SHAPE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)
"""What building or judging a pod raises for a field of the wrong shape."""

_JAR_VOLUME_PREFIX = f"{RESERVED_PREFIX}jars-"


class Home(NamedTuple):
    """The operator's own objects, which lie within reach of the pods in its namespace."""

    service_account: str
    ca_secret: str


class Violation(NamedTuple):
    what: str
    field: str | None = None
    """The policy's field that would allow it, if any can."""
    value: Any = None
    """The entry that a list lacks, or what the field must be or gain."""
    advice: str = ""
    """How the task could do without it."""


def violations(pod: Json, policy: Policy, settings: PodSettings, home: Home | None) -> Iterator[Violation]:
    """Takes what `build_pod` returns, which has refused a template's use of our own names."""
    spec = pod["spec"]
    volumes = [volume for volume in spec["volumes"] if _has_users_source(volume)]

    yield from _sidecar_faults(pod)

    is_driver = pod["metadata"]["labels"].get(SPARK_LABEL) == SPARK_DRIVER
    if is_driver and home:
        advice = "Give the task a namespace for which the chart's value taskNamespaces.NAME.spark is true"
        yield Violation("Spark's executors in the operator's own namespace", advice=advice)
    elif is_driver and not policy.spark:
        yield Violation("Spark's executors", "spark", True)

    for account in {spec.get("serviceAccountName"), spec.get("serviceAccount")} - {None, ""} or {"default"}:
        if home and account == home.service_account:
            yield Violation("the operator's own service account")
        elif account == settings.spark_service_account:
            if not is_driver:
                yield Violation(f"the service account {account}, unless it is Spark's driver")
        elif _allowed(account, policy.service_accounts):
            continue
        elif is_driver and account != "default":
            if account not in policy.spark_service_accounts:
                yield Violation(f"the service account {account}", "sparkServiceAccounts", account)
        else:
            yield Violation(f"the service account {account}", "serviceAccounts", glob.escape(account))

    images = [entry.get("image") for entry in containers(pod) if not is_reserved_container(entry["name"])]
    images += [volume["image"].get("reference") for volume in volumes if volume.get("image")]
    for image in images:
        if not _allowed(image or "", policy.images):
            # The worker pins an image whose command it has read, and the next push has another digest.
            name, pinned, _ = (image or "").partition("@")
            yield Violation(f"the image {image}", "images", glob.escape(name) + ("@*" if pinned else ""))
    for resource, most in policy.max_resources.items():
        yield from _size_violations(pod, resource, most)

    pull_secrets = {entry["name"] for entry in spec.get("imagePullSecrets") or []}
    used = _secrets([volumes, containers(pod)])
    for secret in sorted({*used, *(pull_secrets - set(settings.pull_secrets))}):
        if home and secret == home.ca_secret:
            yield Violation("the operator's own Secret")
        elif not _allowed(secret, policy.secrets):
            yield Violation(f"the Secret {secret}", "secrets", glob.escape(secret))

    for volume in volumes:
        yield from _volume_violations(volume, policy)
    if not policy.host_access:
        yield from (Violation(what, "hostAccess", True) for what in pod_security.host_access(pod))
    if not policy.privileged:
        yield from (Violation(what, "privileged", True) for what in pod_security.privileges(pod))
    if policy.restricted:
        yield from (
            Violation(what, "podSecurity", "baseline") for what in pod_security.beyond_restricted(pod)
        )


def _has_users_source(volume: Json) -> bool:
    name: str = volume["name"]
    return name.startswith(_JAR_VOLUME_PREFIX) or not name.startswith(RESERVED_PREFIX)


def _sidecar_faults(pod: Json) -> Iterator[Violation]:
    """Our containers inherit from the pod's security context whatever they do not set themselves."""
    for container in containers(pod):
        # The one for files has the task's own user, and nothing of the sidecar's.
        if not is_reserved_container(container["name"]) or container["name"] == FILES_CONTAINER:
            continue
        context = pod_security.effective_context(pod, container)
        faults = list(pod_security.context_privileges(context))
        if context.get("runAsUser") == 0:
            faults.append("the root user")
        # A profile on the node may allow more than the runtime's own.
        for key in ("seccompProfile", "appArmorProfile"):
            if (context.get(key) or {}).get("type") == "Localhost":
                faults.append(f"a Localhost {key}")
        for what in faults:
            advice = "Set it on your own container"
            yield Violation(f"{what} for the whole pod, as the sidecar would inherit it", advice=advice)


def _size_violations(pod: Json, resource: str, most: str) -> Iterator[Violation]:
    for name in max_resources.without_a_limit(pod, resource):
        advice = f"A pod may have at most {most} of {resource}, so give {name} resources.limits.{resource}"
        what = f"a container ({name}) without a limit of {resource}"
        yield Violation(what, "maxResources", {resource: None}, advice)
    if total := max_resources.excess(pod, resource, most):
        what = f"{total} of {resource}: the most is {most} for all containers, with our sidecar"
        yield Violation(what, "maxResources", {resource: total}, "Lower `resources` or `oom_retry_memory`")


def _allowed(name: Any, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _secrets(node: Any) -> Iterator[str]:
    """Found by the fields' names, so that every volume type is covered, including future ones."""
    if isinstance(node, list):
        for item in node:
            yield from _secrets(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key == "secretName" and value:
                yield value
            elif key.lower().endswith(("secret", "secretref", "secretkeyref")) and isinstance(value, dict):
                yield from filter(None, [value.get("name"), value.get("secretName")])
            else:
                yield from _secrets(value)


def _volume_violations(volume: Json, policy: Policy) -> Iterator[Violation]:
    for kind in sorted(pod_security.volume_types(volume) - {"hostPath"}):
        source = volume[kind]
        if not _allowed(kind, policy.volume_types):
            yield Violation(f"a volume of type {kind}", "volumeTypes", glob.escape(kind))
        if kind == "persistentVolumeClaim" and not _allowed(source["claimName"], policy.claims):
            yield Violation(f"the claim {source['claimName']}", "claims", glob.escape(source["claimName"]))
        if kind == "ephemeral" and "*" not in policy.claims:
            yield from _ephemeral_violations(source["volumeClaimTemplate"], policy)
        for part in (source.get("sources") or []) if kind == "projected" else []:
            if (part.get("serviceAccountToken") or {}).get("audience") == TOKEN_AUDIENCE:
                yield Violation("a token for the relay's audience")


def _ephemeral_violations(template: Json, policy: Policy) -> Iterator[Violation]:
    """The ways in which a new claim gets data that is there already."""
    claim = template["spec"]
    for origin in filter(None, [claim.get("dataSource"), claim.get("dataSourceRef")]):
        name = "/".join(filter(None, [origin.get("namespace"), origin["name"]]))
        if not _allowed(name, policy.claims):
            yield Violation(f"a copy of {name}", "claims", glob.escape(name))
    ways = {
        "a volumeName": claim.get("volumeName"),
        "a selector": claim.get("selector") is not None,
        "an empty storageClassName": claim.get("storageClassName") == "",
        # Storage drivers clone and import volumes by annotations of their own.
        "annotations": (template.get("metadata") or {}).get("annotations"),
    }
    for way in filter(ways.get, ways):
        what = f"an ephemeral volume with {way}, which can reach an existing volume"
        yield Violation(what, "claims", "*", "Make a claim for it, since only the pattern * allows that")
