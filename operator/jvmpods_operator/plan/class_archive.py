"""Whether a recipe's pods can have a class-data archive at no cost but a little disk."""

from __future__ import annotations

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import PodRecipe
from jvmpods_api.pod.template import task_container

_SPARE_DISK = 2**30
_SHORTEST_GRACE = 5
"""An archive is made while its pod terminates."""


def can_have_archive(recipe: PodRecipe) -> bool:
    # An `entrypoint` may choose another JVM, or an archive of its own, where we cannot see it.
    if recipe.class_archive is False or recipe.entrypoint:
        return False
    return recipe.termination_grace_seconds >= _SHORTEST_GRACE and _has_spare_disk(recipe)


def _has_spare_disk(recipe: PodRecipe) -> bool:
    """A request counts too, since GKE Autopilot makes it the limit."""
    try:
        resources = task_container(recipe.template).get("resources") or {}
        sizes = [(resources.get(kind) or {}).get("ephemeral-storage") for kind in ("limits", "requests")]
        if (size := sizes[0] or sizes[1]) is None:
            return True
        return parse_quantity(str(size)) >= _SPARE_DISK + sum(jar.size for jar in recipe.sent_jars)
    except (AttributeError, ValueError):
        return False  # The API server will say what is wrong with the template.
