"""Recipes and operator settings, for asking the policy without a release."""

from __future__ import annotations

from typing import Any

from devenv.cluster.api import Object
from devenv.jvm_tasks import manifest
from jvmpods_api.models import PodRecipe
from jvmpods_api.pod.build import PodSettings
from jvmpods_api.pod.merge import merge
from jvmpods_api.policy.model import Policy
from jvmpods_operator.settings import Settings

HOME, TEAM = "ops", "team"


def settings(pods: PodSettings | None = None, **policy: Any) -> Settings:
    namespaces = {HOME: Policy(**{**policy, "spark": False}), TEAM: Policy(**policy)}
    return Settings(
        namespace=HOME, pod_name="p", pod_ip="", namespaces=namespaces, pods=pods or PodSettings()
    )


def recipe(template: Object | None = None, /, **fields: Any) -> PodRecipe:
    given = manifest()["spec"]["pod"]
    given["template"] = merge(given["template"], template or {}, keep_nulls=True)
    return PodRecipe.model_validate({**given, **fields})


def spec(**fields: Any) -> Object:
    return {"spec": fields}


def task(**fields: Any) -> Object:
    return spec(containers=[{"name": "task", **fields}])


def volume(**source: Any) -> Object:
    return spec(volumes=[{"name": "v", **source}])


def apparmor(container: str, profile: str) -> Object:
    return {
        "metadata": {"annotations": {f"container.apparmor.security.beta.kubernetes.io/{container}": profile}}
    }
