"""Whether a pod may run. The operator can create any pod, so a JvmTask must not borrow that right."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from jvmpods_api.models import JobKind, Json, PodRecipe
from jvmpods_api.names import FILES_CONTAINER
from jvmpods_api.pod.build import build_pod
from jvmpods_api.pod.template import RESERVED_PREFIX, TemplateError, containers, is_reserved_container
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE
from jvmpods_operator.plan import max_resources, pod_security
from jvmpods_operator.settings import Policy, Settings

_JAR_VOLUME_PREFIX = f"{RESERVED_PREFIX}jars-"
_SHAPE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


class _Violation(NamedTuple):
    what: str
    field: str | None = None
    """The policy's field that would allow it, if any can."""
    entry: str | None = None
    """What that field lacks, if it is a list."""


def check_recipe(recipe: PodRecipe, namespace: str, settings: Settings) -> Diagnosis | None:
    if not recipe.jars and recipe.job is not JobKind.COMMAND:
        return Diagnosis(Reason.INVALID_SPEC, "A recipe needs a JAR, unless its job is a Command.")
    try:
        pod = build_pod(recipe, settings.pods, {}, restricted=settings.namespaces[namespace].restricted)
    except TemplateError as error:
        return Diagnosis(Reason.INVALID_SPEC, f"The pod template is not valid: {error}.")
    except _SHAPE_ERRORS as error:
        return _wrong_shape(error)
    return check_pod(pod, namespace, settings) or _check_sent(recipe, settings)


def check_pod(pod: Json, namespace: str, settings: Settings) -> Diagnosis | None:
    """Takes what `build_pod` returns, which has refused a template's use of our own names."""
    try:
        violation = next(_violations(pod, namespace, settings), None)
    except _SHAPE_ERRORS as error:
        return _wrong_shape(error)
    if violation is None:
        return None
    what, field, entry = violation
    if field is None:
        return Diagnosis(Reason.POLICY_REFUSED, f"A task pod may never use {what}.")
    prefix = "policy" if namespace == settings.namespace else f"taskNamespaces.{namespace}"
    hint = f"{prefix}.{field}"
    if field == "podSecurity":
        hint += " to baseline"
    elif field in ("hostAccess", "privileged") and settings.namespaces[namespace].restricted:
        hint += f", and {prefix}.podSecurity to baseline"
    change = f"add {entry} to" if entry else "set"
    return Diagnosis(
        Reason.POLICY_REFUSED,
        f"Pods in {namespace} may not use {what}. To allow it, {change} the jvmpods chart's value {hint}.",
    )


def _wrong_shape(error: Exception) -> Diagnosis:
    return Diagnosis(Reason.INVALID_SPEC, f"A field of the pod template has the wrong shape: {error!r}.")


def _check_sent(recipe: PodRecipe, settings: Settings) -> Diagnosis | None:
    if any(jar.sha256 is None for jar in recipe.sent_jars):
        return Diagnosis(Reason.INVALID_SPEC, "Each JAR needs either a volume or a sha256.")
    size, limit = recipe.sent_bytes, min(settings.max_bundle_size, settings.jar_cache_size)
    if size <= limit:
        return None
    what, how = ("JARs and files", " or `pod_template`") if recipe.trees else ("JARs", "")
    return Diagnosis(
        Reason.BUNDLE_TOO_LARGE,
        f"The {what} to send have {size:,} bytes, and the limit is {limit:,}. Put them on a volume with "
        f"`jar_volumes`{how}, or raise the chart's values jars.maxBundleSize and jars.cacheSize.",
    )


def _violations(pod: Json, namespace: str, settings: Settings) -> Iterator[_Violation]:
    policy = settings.namespaces[namespace]
    at_home = namespace == settings.namespace
    spec = pod["spec"]
    volumes = [volume for volume in spec["volumes"] if _has_users_source(volume)]

    yield from map(_Violation, _sidecar_faults(pod))

    for account in {spec.get("serviceAccountName"), spec.get("serviceAccount")} - {None, ""} or {"default"}:
        if at_home and account == settings.service_account:
            yield _Violation("the operator's own service account")
        if not _allowed(account, policy.service_accounts):
            yield _Violation(f"the service account {account}", "serviceAccounts", account)

    images = [entry.get("image") for entry in containers(pod) if not is_reserved_container(entry["name"])]
    images += [volume["image"].get("reference") for volume in volumes if volume.get("image")]
    for image in images:
        if not _allowed(image or "", policy.images):
            # The worker pins an image whose command it has read, and the next push has another digest.
            name, pinned, _ = (image or "").partition("@")
            yield _Violation(f"the image {image}", "images", f"{name}@*" if pinned else image)
    for resource, most in policy.max_resources.items():
        for what in max_resources.excess(pod, resource, most):
            yield _Violation(what, f"maxResources.{resource}")

    pull_secrets = {entry["name"] for entry in spec.get("imagePullSecrets") or []}
    used = _secrets([volumes, containers(pod)])
    for secret in sorted({*used, *(pull_secrets - set(settings.pods.pull_secrets))}):
        if at_home and secret == settings.ca_secret:
            yield _Violation("the operator's own Secret")
        if not _allowed(secret, policy.secrets):
            yield _Violation(f"the Secret {secret}", "secrets", secret)

    for volume in volumes:
        yield from _volume_violations(volume, policy)
    if not policy.host_access:
        yield from (_Violation(what, "hostAccess") for what in pod_security.host_access(pod))
    if not policy.privileged:
        yield from (_Violation(what, "privileged") for what in pod_security.privileges(pod))
    if policy.restricted:
        yield from (_Violation(what, "podSecurity") for what in pod_security.beyond_restricted(pod))


def _has_users_source(volume: Json) -> bool:
    name: str = volume["name"]
    return name.startswith(_JAR_VOLUME_PREFIX) or not name.startswith(RESERVED_PREFIX)


def _sidecar_faults(pod: Json) -> Iterator[str]:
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
            yield f"{what} for the whole pod, as the sidecar would inherit it. Set it on your own container"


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


def _volume_violations(volume: Json, policy: Policy) -> Iterator[_Violation]:
    for kind in sorted(pod_security.volume_types(volume) - {"hostPath"}):
        source = volume[kind]
        if not _allowed(kind, policy.volume_types):
            yield _Violation(f"a volume of type {kind}", "volumeTypes", kind)
        if kind == "persistentVolumeClaim" and not _allowed(source["claimName"], policy.claims):
            yield _Violation(f"the claim {source['claimName']}", "claims", source["claimName"])
        if kind == "ephemeral" and "*" not in policy.claims:
            yield from _ephemeral_violations(source["volumeClaimTemplate"], policy)
        for part in (source.get("sources") or []) if kind == "projected" else []:
            if (part.get("serviceAccountToken") or {}).get("audience") == TOKEN_AUDIENCE:
                yield _Violation("a token for the relay's audience")


def _ephemeral_violations(template: Json, policy: Policy) -> Iterator[_Violation]:
    """The ways in which a new claim gets data that is there already."""
    claim = template["spec"]
    for origin in filter(None, [claim.get("dataSource"), claim.get("dataSourceRef")]):
        name = "/".join(filter(None, [origin.get("namespace"), origin["name"]]))
        if not _allowed(name, policy.claims):
            yield _Violation(f"a copy of {name}", "claims", name)
    ways = {
        "a volumeName": claim.get("volumeName"),
        "a selector": claim.get("selector") is not None,
        "an empty storageClassName": claim.get("storageClassName") == "",
        # Storage drivers clone and import volumes by annotations of their own.
        "annotations": (template.get("metadata") or {}).get("annotations"),
    }
    for way in filter(ways.get, ways):
        what = f"an ephemeral volume with {way}, which can reach an existing volume"
        yield _Violation(what, "claims", "a claim that you make for it instead")
