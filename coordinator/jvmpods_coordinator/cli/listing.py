"""Finds the JvmTasks and JvmPools of a coordinator."""

from __future__ import annotations

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import read_layers
from jvmpods_coordinator.launch.client import KubeClient


def namespaces_of(kwargs: Kwargs, client: KubeClient) -> list[str]:
    layers = read_layers(kwargs)
    default = next((layer.namespace for layer in reversed(layers) if layer.namespace), client.namespace)
    others = [entry.namespace for layer in layers for entry in layer.overrides if entry.namespace]
    return list(dict.fromkeys([default, *others]))


def list_objects(
    client: KubeClient, resource: Resource, namespaces: list[str], query: str = ""
) -> list[Json]:
    """The oldest comes first."""
    try:
        replies = [client.request("GET", resource.path(name) + query) for name in namespaces]
    except ApiError as error:
        raise api_failure(error, f"list {resource.value[1]}") from None
    items = [item for reply in replies for item in reply["items"]]
    return sorted(items, key=lambda item: item["metadata"]["creationTimestamp"])


def api_failure(error: ApiError, action: str) -> LaunchError:
    reason = {403: Reason.ACCESS_DENIED, 404: Reason.CRD_MISSING}.get(error.status, Reason.API_UNAVAILABLE)
    return LaunchError(reason, f"Cannot {action}: {error.message}. Run `jvmpods doctor`.")
