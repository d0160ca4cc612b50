"""Renders an operator's own fields, so that text stays text and no secret reaches Kubernetes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import jinja2
from jinja2.nativetypes import NativeEnvironment, native_concat

from jvmpods.arguments import is_model, plain
from jvmpods_coordinator.airflow.masker import AirflowMasker


def is_literal(text: str, env: jinja2.Environment) -> bool:
    marks = (
        env.variable_start_string,
        env.block_start_string,
        env.comment_start_string,
        env.line_statement_prefix,
        env.line_comment_prefix,
    )
    return not any(mark and mark in text for mark in marks)


def each_leaf(value: Any, render: Callable[[Any], Any], rendered: Container[int], *, keys: bool) -> Any:
    """`rendered` has the ids of the XComs that a task is mapped over, which may be anybody's text."""
    if id(value) in rendered:
        return value
    if is_model(value):
        value = plain(value)
    if isinstance(value, Mapping):
        return {
            render(plain(key)) if keys else key: each_leaf(item, render, rendered, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [each_leaf(item, render, rendered, keys=keys) for item in value]
    return render(plain(value))


def render_native(text: str, context: Mapping[str, Any], env: NativeEnvironment, *, whole: bool) -> Any:
    """Jinja reads all that it renders as Python, so `1.10` would be `1.1`.

    Here the result is text, unless the template is one expression whose value is something else, or is a
    `whole` field and spells a list or a map.
    """
    # With a `finalize` that needs the context, Jinja does not turn constants into text ahead of time.
    finalize = env.finalize or jinja2.pass_context(lambda _, value: value)
    parts: list[Any] = list(env.overlay(finalize=finalize).from_string(text).generate(context))
    if len(parts) == 1 and not isinstance(parts[0], jinja2.Undefined | str):
        return parts[0]
    text = "".join(map(str, parts))
    return spelt if whole and isinstance(spelt := native_concat([text]), list | tuple | dict) else text


def with_new_secrets(template: Any, rendered: Any) -> set[str]:
    """Return the texts into which rendering has put something that Airflow masks."""
    typed = set(_texts(plain(template)))
    if not (changed := set(_texts(plain(rendered))) - typed):
        return set()
    all_typed = "\0".join(typed)
    secrets = [secret for secret in AirflowMasker().known() if secret not in all_typed]
    return {text for text in changed if any(secret in text for secret in secrets)}


def settings_in(node: Any) -> Iterator[Any]:
    """Yield a pod's variables and arguments. Its other fields may name a Secret, but hold none."""
    if isinstance(node, Mapping):
        if "name" in node and "value" in node:
            yield {str(node["name"]): node["value"]}
        for key, value in node.items():
            yield from [value] if key in ("command", "args") else settings_in(value)
    elif isinstance(node, list):
        for item in node:
            yield from settings_in(item)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
