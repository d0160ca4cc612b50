"""`links`: buttons on a task's page, which lead to pages about its pod. A Dag file imports this."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink
from airflow.sdk.bases.xcom import BaseXCom

_PLACES = ("pod", "namespace", "node")
_PLACEHOLDER = re.compile(r"\{([\w. -]+)\}")
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_WEB = re.compile(r"https?://[^\s/]", re.IGNORECASE)


class PodLink(BaseOperatorLink):
    """Airflow's page reads the address from the database, so it passes by any XCom backend."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def xcom_key(self) -> str:
        return f"_link_jvmpods_{hashlib.sha256(self._name.encode()).hexdigest()[:12]}"

    def show(self, ti: Any, address: str, places: Mapping[str, str]) -> None:
        for name, value in places.items():
            address = address.replace(f"{{{name}}}", quote(value, safe=""))
        ids = {name: getattr(ti, name) for name in ("dag_id", "task_id", "run_id", "map_index")}
        BaseXCom.set(self.xcom_key, address, **ids)

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Each worker stores this as it leaves, even one that has not got as far as the pod."""
        return BaseXCom.get_value(ti_key=ti_key, key=self.xcom_key) or ""


def check_links(links: object, *, rendered: bool = False) -> None:
    """Braces that a template has brought are text."""
    if links is None:
        return
    if not isinstance(links, Mapping):
        raise ValueError(f"links must be a map of names to addresses, not {type(links).__name__}.")
    for name, address in links.items():
        if not (isinstance(name, str) and name.strip() and isinstance(address, str)):
            raise ValueError(f"links[{name!r}] needs text for both its name and its address.")
        if not (_WEB.match(address) or (_JINJA.match(address) and not rendered)):
            raise ValueError(f"links[{name!r}] must begin with https:// or http:// and a host.")
        for found in () if rendered else _PLACEHOLDER.finditer(_JINJA.sub("/", address)):
            if found[1] not in _PLACES:
                raise ValueError(
                    f"links[{name!r}] has the unknown placeholder {found[0]}. Use {{pod}}, {{namespace}} or "
                    "{node}, or write a brace of the address as %7B."
                )


def link_names(task: Any) -> list[str]:
    """A mapped task has only those of its `partial`, since all its instances share their buttons."""
    links = task.partial_kwargs.get("links") if task.is_mapped else getattr(task, "links", None)
    return list(links) if isinstance(links, Mapping) else []
