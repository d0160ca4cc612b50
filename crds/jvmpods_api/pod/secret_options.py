"""Whether the variables from which a JVM takes options may hold a Secret's value."""

from __future__ import annotations

from jvmpods_api.models import PodRecipe
from jvmpods_api.pod.template import task_container


def may_have_secret_options(recipe: PodRecipe) -> bool:
    """Any variable can get there through `$(NAME)`, and a start script can put a mounted Secret there."""
    container = task_container(recipe.template)
    sources = [entry.get("valueFrom") for entry in container.get("env") or []]
    sources += container.get("envFrom") or []
    return recipe.has_start_script or any(
        isinstance(source, dict) and source.keys() & {"secretKeyRef", "secretRef", "fileKeyRef"}
        for source in sources
    )
