"""The one way in which pod templates are laid over each other.

Maps merge key by key, and null removes a key. Containers merge by name. Variables, volumes and pull
secrets are replaced by name, and mounts by path. Order is kept. Any other list is replaced whole.
"""

from __future__ import annotations

import copy
from typing import Any

from jvmpods_api.models import Json

LIST_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
}
# Halves of two entries would not make a valid one, such as a variable with both value and valueFrom.
_MERGED_DEEPLY = ("containers", "initContainers")


def merge(base: Json, *layers: Json, keep_nulls: bool = False) -> Json:
    """`keep_nulls` is for a result that will itself be laid over something."""
    merged = copy.deepcopy(base)
    for layer in layers:
        for key, value in layer.items():
            if value is None and not keep_nulls:
                merged.pop(key, None)
            else:
                merged[key] = _merge_value(key, merged.get(key), value, keep_nulls)
    return merged


def _merge_value(key: str, below: Any, above: Any, keep_nulls: bool) -> Any:
    if isinstance(above, dict):
        return merge(below if isinstance(below, dict) else {}, above, keep_nulls=keep_nulls)
    if key not in LIST_KEYS or not isinstance(above, list):
        return copy.deepcopy(above)
    identity = LIST_KEYS[key]
    entries = {entry[identity]: entry for entry in below or []}
    for entry in above:
        earlier = entries.get(entry[identity], {})
        deep = key in _MERGED_DEEPLY
        entries[entry[identity]] = (
            merge(earlier, entry, keep_nulls=keep_nulls) if deep else copy.deepcopy(entry)
        )
    return list(entries.values())
