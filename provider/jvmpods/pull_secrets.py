"""The login with which a node would pull an image, if the worker may read the pod's imagePullSecrets."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import quote

from jvmpods.registry import Login, Outage, Reference, Refusal, canonical
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Json
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.launch.client import KubeClient


def pull_login(image: Reference, config: ResolvedConfig, cluster: Callable[[], KubeClient]) -> Login | None:
    spec = config.template.get("spec") or {}
    if not (names := [entry["name"] for entry in spec.get("imagePullSecrets") or ()]):
        return None
    client = cluster()
    namespace = config.settings.namespace or client.namespace
    logins = [found for name in names for found in _logins(client, namespace, name, image)]
    # As for a kubelet, the entry with the longest path comes first.
    return max(logins, key=lambda found: len(found[0]))[1] if logins else None


def _logins(client: KubeClient, namespace: str, name: str, image: Reference) -> Iterator[tuple[str, Login]]:
    source = f"the Secret {namespace}/{name}"
    try:
        secret = client.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{quote(name, safe='')}")
    except ApiError as error:
        if error.transient:
            raise Outage(f"{source} cannot be read ({error.message})") from None
        if error.status in (403, 404):  # A public image needs none, though its registry asks.
            return
        raise Refusal(f"{source} cannot be read ({error.message}). Set `registry_conn_id`.") from None
    try:
        for address, entry in _entries(secret.get("data") or {}).items():
            host, _, path = address.rpartition("://")[2].partition("/")
            path = "" if path.strip("/") in ("v1", "v2") else path.strip("/")
            if _is_host(canonical(host), image.registry) and image.repository.startswith(path):
                pair = base64.b64decode(entry.get("auth") or "").decode()
                user, password = pair.split(":", 1) if pair else (entry["username"], entry["password"])
                yield path, Login(source, user, password)
    except (ValueError, LookupError, AttributeError, TypeError):
        # Not the error's text, which may quote the Secret.
        message = f"{source} has no valid login. Make it with `kubectl create secret docker-registry`."
        raise Refusal(message) from None


def _entries(data: Json) -> Json:
    if ".dockerconfigjson" in data:
        return dict(json.loads(base64.b64decode(data[".dockerconfigjson"]))["auths"])
    return dict(json.loads(base64.b64decode(data[".dockercfg"]))) if ".dockercfg" in data else {}


def _is_host(pattern: str, registry: str) -> bool:
    """A `*` stands for one part of the name."""
    wanted, parts = pattern.split("."), registry.split(".")
    return pattern == registry or (len(wanted) == len(parts) and all(map(fnmatchcase, parts, wanted)))
