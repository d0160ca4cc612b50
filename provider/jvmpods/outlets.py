"""Puts what a job has written to `outlets.json` onto the events of its task's outlets."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any, NoReturn

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.definitions.asset import AssetRef

from jvmpods.xcom import read_json, refuse
from jvmpods_link.protocol.constants import MAX_OUTLETS_SIZE, OUTLETS_FILE


def add_to_outlets(encoded: str | None, context: Any, warn: Callable[[str], object]) -> None:
    """`encoded` is that of the sidecar's last report."""
    outlets = context["ti"].task.outlets or ()
    if encoded is None:
        if any(isinstance(outlet, Asset | AssetRef) for outlet in outlets):
            warn(
                f"The pod's sidecar is too old to read {OUTLETS_FILE}, so the outlets' events lack whatever "
                "the job has written there. Upgrade the jvmpods chart."
            )
        return
    by_name = read_json(base64.b64decode(encoded), OUTLETS_FILE, MAX_OUTLETS_SIZE)
    if by_name is None:
        return
    if not isinstance(by_name, dict) or not all(isinstance(value, dict) for value in by_name.values()):
        _refuse('must be a map of maps, such as {"orders": {"rows": 12}}')
    # A reference by URI has no name.
    assets = {
        getattr(outlet, "name", None) or getattr(outlet, "uri", ""): outlet
        for outlet in outlets
        if isinstance(outlet, Asset | AssetRef)
    }
    for name in by_name.keys() - assets.keys():
        if any(isinstance(outlet, AssetAlias) and outlet.name == name for outlet in outlets):
            _refuse(f"names the alias {name!r}, which has no event of its own. Name an asset of `outlets`")
        known = ", ".join(map(repr, assets)) or "none"
        _refuse(f"names {name!r}, which is not among the task's outlets ({known}). Add it to `outlets`")
    for name, metadata in by_name.items():
        context["outlet_events"][assets[name]].extra.update(metadata)


def _refuse(problem: str) -> NoReturn:
    refuse(OUTLETS_FILE, problem)
