"""Whether the variables from which a JVM takes options may hold a Secret's value."""

from __future__ import annotations

from jvmpods_api.models import JobKind, PodRecipe
from jvmpods_api.pod.template import task_container


def may_have_secret_options(recipe: PodRecipe) -> bool:
    """Any variable can get there through `$(NAME)`, and a start script can put a mounted Secret there."""
    container = task_container(recipe.template)
    sources = [entry.get("valueFrom") for entry in container.get("env") or []]
    sources += container.get("envFrom") or []
    is_command = recipe.job is JobKind.COMMAND
    return (_mounts_secret(recipe) if is_command else recipe.has_start_script) or any(
        isinstance(source, dict) and source.keys() & {"secretKeyRef", "secretRef", "fileKeyRef"}
        for source in sources
    )


def _mounts_secret(recipe: PodRecipe) -> bool:
    """Without one, a command's output stays as it would be if it were run directly."""
    volumes = (recipe.template.get("spec") or {}).get("volumes") or []
    return any(volume.get(kind) for volume in volumes for kind in ("secret", "projected", "csi"))
