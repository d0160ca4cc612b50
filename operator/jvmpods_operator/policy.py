"""Whether a recipe may run. The operator can create any pod, so a JvmTask must not borrow that right."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from jvmpods_api.models import Json, Recipe
from jvmpods_api.pod import build_pod
from jvmpods_api.reasons import Finding, Reason
from jvmpods_api.template import TemplateError, containers
from jvmpods_link.contract import TOKEN_AUDIENCE
from jvmpods_operator.settings import Policy, Settings

_Violation = tuple[str, str | None]
"""What is asked for, and the policy field that would allow it, if any can."""


def check_recipe(recipe: Recipe, namespace: str, settings: Settings) -> Finding | None:
    try:
        build_pod(recipe, settings.pods, {})
        violation = next(_violations(recipe, namespace, settings), None)
    except TemplateError as error:
        return Finding(Reason.INVALID_SPEC, f"The pod template is not valid: {error}.")
    except (AttributeError, KeyError, TypeError) as error:
        return Finding(Reason.INVALID_SPEC, f"A field of the pod template has the wrong shape: {error!r}.")
    if violation is None:
        return _check_sent_jars(recipe, settings)
    what, field = violation
    if field is None:
        return Finding(Reason.POLICY_REFUSED, f"A task pod may never use {what}.")
    value = f"policy.{field}" if namespace == settings.namespace else f"taskNamespaces.{namespace}.{field}"
    return Finding(
        Reason.POLICY_REFUSED,
        f"Pods in {namespace} may not use {what}. To allow it, set the jvmpods chart's value {value}.",
    )


def _check_sent_jars(recipe: Recipe, settings: Settings) -> Finding | None:
    if any(jar.sha256 is None for jar in recipe.sent_jars):
        return Finding(Reason.INVALID_SPEC, "Each JAR needs either a volume or a sha256.")
    size, limit = (
        sum(jar.size for jar in recipe.sent_jars),
        min(settings.max_bundle_size, settings.jar_cache_size),
    )
    if size <= limit:
        return None
    return Finding(
        Reason.BUNDLE_TOO_LARGE,
        f"The JARs to send have {size:,} bytes, and the limit is {limit:,}. Put them on a volume with "
        "`jar_volumes`, or raise the chart's values jars.maxBundleSize and jars.cacheSize.",
    )


def _violations(recipe: Recipe, namespace: str, settings: Settings) -> Iterator[_Violation]:
    policy = settings.namespaces[namespace]
    at_home = namespace == settings.namespace
    spec = recipe.template.get("spec") or {}
    volumes = [*(spec.get("volumes") or []), *(volume.source for volume in recipe.jar_volumes)]

    for account in {spec.get("serviceAccountName"), spec.get("serviceAccount")} - {None, ""} or {"default"}:
        if at_home and account == settings.service_account:
            yield "the operator's own service account", None
        if not _allowed(account, policy.service_accounts):
            yield f"the service account {account}", "serviceAccounts"

    pull_secrets = {entry["name"] for entry in spec.get("imagePullSecrets") or []}
    used = _secrets([volumes, containers(recipe.template)])
    for secret in sorted({*used, *(pull_secrets - set(settings.pods.pull_secrets))}):
        if at_home and secret == settings.ca_secret:
            yield "the operator's own Secret", None
        if not _allowed(secret, policy.secrets):
            yield f"the Secret {secret}", "secrets"

    for volume in volumes:
        yield from _volume_violations(volume, policy)
    if not policy.host_access:
        yield from ((what, "hostAccess") for what in _host_access(spec, containers(recipe.template)))
    if not policy.privileged:
        yield from ((what, "privileged") for what in _privileges(spec, containers(recipe.template)))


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
    for kind, source in volume.items():
        if kind == "name" or source is None:
            continue
        if kind == "hostPath":
            if not policy.host_access:
                yield "a hostPath volume", "hostAccess"
        elif not _allowed(kind, policy.volume_types):
            yield f"a volume of type {kind}", "volumeTypes"
        if kind == "persistentVolumeClaim" and not _allowed(source["claimName"], policy.claims):
            yield f"the claim {source['claimName']}", "claims"
        if kind == "ephemeral":
            claim = source["volumeClaimTemplate"]["spec"]
            for origin in filter(None, [claim.get("dataSource"), claim.get("dataSourceRef")]):
                if not _allowed(origin["name"], policy.claims):
                    yield f"a copy of {origin['name']}", "claims"
            if claim.get("volumeName") and "*" not in policy.claims:
                yield f"the volume {claim['volumeName']}", "claims"
        for part in (source.get("sources") or []) if kind == "projected" else []:
            if (part.get("serviceAccountToken") or {}).get("audience") == TOKEN_AUDIENCE:
                yield "a token for the relay's audience", None


def _host_access(spec: Json, listed: list[Json]) -> Iterator[str]:
    yield from (key for key in ("hostNetwork", "hostIPC") if spec.get(key))
    for container in listed:
        if any(port.get("hostPort") for port in container.get("ports") or []):
            yield f"a hostPort (container {container['name']})"


def _privileges(spec: Json, listed: list[Json]) -> Iterator[str]:
    for owner in (spec, *listed):
        context = owner.get("securityContext") or {}
        where = f"container {owner['name']}" if owner is not spec else "the pod"
        asked = {
            "privileged": context.get("privileged"),
            "allowPrivilegeEscalation": context.get("allowPrivilegeEscalation"),
            "added capabilities": set((context.get("capabilities") or {}).get("add") or [])
            - {"NET_BIND_SERVICE"},
            "procMount": context.get("procMount") not in (None, "Default"),
            "an SELinux type": (context.get("seLinuxOptions") or {}).get("type"),
            "hostProcess": (context.get("windowsOptions") or {}).get("hostProcess"),
            "an Unconfined profile": any(
                (context.get(key) or {}).get("type") == "Unconfined"
                for key in ("seccompProfile", "appArmorProfile")
            ),
        }
        yield from (f"{what} ({where})" for what, value in asked.items() if value)
