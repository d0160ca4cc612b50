"""Keeps text as text. Jinja's native mode reads all that it renders as Python, so `1.10` would be `1.1`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jinja2

from jvmpods.arguments import TEMPLATED

_TEXT_FIELDS = ("jar", "main_class", "image", "working_dir")


def is_literal(text: str, env: jinja2.Environment) -> bool:
    marks = (
        env.variable_start_string,
        env.block_start_string,
        env.comment_start_string,
        env.line_statement_prefix,
        env.line_comment_prefix,
    )
    return not any(mark and mark in text for mark in marks)


def ends_as_text(template: str, attributes: Mapping[str, Any]) -> bool:
    """Whether it is one value of the operator's own fields, rather than a whole list or map."""
    for name in TEMPLATED:
        given = attributes[name]
        if isinstance(given, Mapping):
            given = list(given.values())
        values = given if isinstance(given, list | tuple) else [given] if name in _TEXT_FIELDS else []
        if any(value is template for value in values):
            return True
    return False


def render_value(text: str, context: Mapping[str, Any], env: jinja2.Environment) -> Any:
    """Text, unless the template is one expression whose value is something else in a native Dag."""
    # With a `finalize` that needs the context, Jinja does not turn constants into text ahead of time.
    finalize = env.finalize or jinja2.pass_context(lambda _, value: value)
    parts: list[Any] = list(env.overlay(finalize=finalize).from_string(text).generate(context))
    if len(parts) == 1 and not isinstance(parts[0], jinja2.Undefined):
        return parts[0]
    return "".join(map(str, parts))
