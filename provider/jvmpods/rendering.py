"""Renders an operator's own fields, so that text stays text and no secret reaches Kubernetes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment, native_concat

from jvmpods import remote
from jvmpods.arguments import is_model, plain
from jvmpods.base import JobOperator
from jvmpods.masking import mask_secrets
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.airflow.masker import AirflowMasker

if TYPE_CHECKING:
    from airflow.sdk import Context


class RenderingOperator(JobOperator):
    _own_fields: Sequence[str]
    """Those in which text stays text. A user's subclass has its further fields rendered as Airflow does."""
    _secret_fields: Sequence[str]
    """Those in which a value with a sensitive name is masked."""
    _spec_fields: Sequence[str]
    """Those that stand in Kubernetes objects, and are free enough for a password."""
    _secret_flags: frozenset[str] = frozenset()
    """The `-D` flags of `jvm_args` into which a template has put a secret."""

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Airflow stores the rendered fields before `execute`, so their secrets must be masked by then."""
        env = jinja_env or self.get_template_env()
        if not (fields := {name for name in self._own_fields if getattr(self, name) is content}):
            return self._render_part(content, context, env, seen_oids, keeps_text=False)
        if "file_contents" in fields:
            env = env.overlay(keep_trailing_newline=True)
        rendered = _each_leaf(
            content,
            lambda leaf: self._render_part(leaf, context, env, seen_oids, whole=leaf is content),
            seen_oids or (),
            keys="files" in fields,
        )
        for name in fields:
            with self._sparing_deferred_job(context, "A template"):
                self._guard_secrets(name, content, rendered)
        return rendered

    def _render_part(
        self,
        part: Any,
        context: Context,
        env: jinja2.Environment,
        seen_oids: set[int] | None,
        *,
        keeps_text: bool = True,
        whole: bool = False,
    ) -> Any:
        with self._sparing_deferred_job(context, "A template"):
            if isinstance(part, str) and not part.endswith(tuple(self.template_ext)):
                if id(part) in (seen_oids or ()) or _is_literal(part, env):
                    return part
                if keeps_text and isinstance(env, NativeEnvironment):
                    return _render_native(part, context, env, whole=whole)
            return super().render_template(part, context, env, seen_oids)
        return part

    def _guard_secrets(self, name: str, template: Any, rendered: Any) -> None:
        # Before the masks by name, which also take an innocent `TOKEN_URL`.
        exposed = _with_new_secrets(template, rendered) if name in self._spec_fields else set()
        self._mask(name, rendered)
        if name == "jvm_args":
            flags = _with_new_secrets(template, rendered)
            self._secret_flags = frozenset(flag for flag in flags if flag.startswith("-D"))
            exposed -= self._secret_flags
        if exposed:
            from jvmpods.failures import exception_for  # Late, since it loads the launcher.

            message = (
                f"A template has put a secret into {name}, and it would stand in the pod's spec. Give it in "
                "`env`, `properties` or `file_contents`, or refer to a Kubernetes Secret in `pod_template`."
            )
            # Now, since Airflow 3.1 would store a deep part of the field unmasked.
            raise exception_for(Diagnosis(Reason.INVALID_CONFIG, message))

    def _mask(self, name: str, value: Any) -> None:
        if name in self._secret_fields:
            mask_secrets(value)
        if name in ("jar", "classpath"):
            remote.mask(value)
        if name == "pod_template":
            mask_secrets(*_settings_in(value))


def _is_literal(text: str, env: jinja2.Environment) -> bool:
    marks = (
        env.variable_start_string,
        env.block_start_string,
        env.comment_start_string,
        env.line_statement_prefix,
        env.line_comment_prefix,
    )
    return not any(mark and mark in text for mark in marks)


def _each_leaf(value: Any, render: Callable[[Any], Any], rendered: Container[int], *, keys: bool) -> Any:
    """`rendered` has the ids of the XComs that a task is mapped over, which may be anybody's text."""
    if id(value) in rendered:
        return value
    if is_model(value):
        value = plain(value)
    if isinstance(value, Mapping):
        return {
            render(plain(key)) if keys else key: _each_leaf(item, render, rendered, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_each_leaf(item, render, rendered, keys=keys) for item in value]
    return render(plain(value))


def _render_native(text: str, context: Mapping[str, Any], env: NativeEnvironment, *, whole: bool) -> Any:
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


def _with_new_secrets(template: Any, rendered: Any) -> set[str]:
    """Return the texts into which rendering has put something that Airflow masks."""
    typed = set(_texts(plain(template)))
    if not (changed := set(_texts(plain(rendered))) - typed):
        return set()
    all_typed = "\0".join(typed)
    secrets = [secret for secret in AirflowMasker().known() if secret not in all_typed]
    return {text for text in changed if any(secret in text for secret in secrets)}


def _settings_in(node: Any) -> Iterator[Any]:
    """Yield a pod's variables and arguments. Its other fields may name a Secret, but hold none."""
    if isinstance(node, Mapping):
        if "name" in node and "value" in node:
            yield {str(node["name"]): node["value"]}
        for key, value in node.items():
            yield from [value] if key in ("command", "args") else _settings_in(value)
    elif isinstance(node, list):
        for item in node:
            yield from _settings_in(item)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
