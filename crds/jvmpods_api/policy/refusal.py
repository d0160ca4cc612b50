"""Turns violations into the chart's values that would allow them, and into the words of a refusal."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.policy.model import Policy
from jvmpods_api.policy.violations import Violation

_MOST_NAMED = 10
"""A status has room for 4,000 characters, and the values matter more."""


def allowing(policy: Policy, found: Iterable[Violation]) -> Json:
    """The fields that must change. A list is whole, since Helm replaces lists and does not add to them."""
    now, changed = policy.dump(), Json()
    for _, field, value, _ in found:
        if field is None:
            continue
        old = changed.get(field, now[field])
        if isinstance(old, list):
            changed[field] = old if value in old else [*old, value]
        elif isinstance(old, dict):
            sizes = changed.setdefault(field, {})
            sizes |= {name: max(size, sizes.get(name, size), key=_room) for name, size in value.items()}
        else:
            changed[field] = value
    if policy.restricted and changed.keys() & {"hostAccess", "privileged"}:
        changed["podSecurity"] = "baseline"
    return changed


def _room(size: str | None) -> Decimal:
    """Only having no most admits a container without a limit."""
    return parse_quantity(size) if size else Decimal("Infinity")


def never_allowed(found: Iterable[Violation]) -> list[str]:
    """A sentence or two for each that no value of the chart allows."""
    sentences = (
        f"A task pod may never use {each.what}." + (each.advice and f" {each.advice}.")
        for each in found
        if each.field is None
    )
    return list(dict.fromkeys(sentences))


def refusal(found: Sequence[Violation], policy: Policy, namespace: str, *, at_home: bool) -> str:
    sentences = never_allowed(found)
    if curable := [each for each in found if each.field]:
        named = list(dict.fromkeys(each.what for each in curable))
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED - 1 :] = [f"{len(named) - _MOST_NAMED + 1} more"]
        advice = dict.fromkeys(each.advice for each in curable if each.advice)
        prefix = "policy" if at_home else f"taskNamespaces.{namespace}"
        flags = " ".join(_helm_flags(prefix, allowing(policy, curable)))
        sentences += [
            f"Pods in {namespace} may not use {'; '.join(named)}.",
            *(f"{each}." for each in advice),
            f"To allow the pod as it is, upgrade the jvmpods chart with these values: {flags}",
        ]
    return " ".join(sentences)


def _helm_flags(prefix: str, values: Json) -> Iterator[str]:
    for key, value in values.items():
        path = prefix + "." + key.replace(".", "\\.")
        if isinstance(value, dict):
            yield from _helm_flags(path, value)
        else:
            yield f"--set-json {shlex.quote(path + '=' + json.dumps(value, separators=(',', ':')))}"
