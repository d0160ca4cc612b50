"""A task's operators as a run would have them, as far as that can be known without one."""

from __future__ import annotations

import copy
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.deferred import is_deferred
from jvmpods_coordinator.jars.describe import IMAGE_PREFIX

UNKNOWN = "known-only-at-run-time"
"""In place of a text. It is valid as a name in Kubernetes."""
UNKNOWN_IMAGE = f"<{UNKNOWN}>"
"""No registry can have it, so none is asked."""
UNKNOWN_JAR = f"{IMAGE_PREFIX}/{UNKNOWN}.jar"
UNKNOWN_APPLICATION = f"local:///{UNKNOWN}.jar"
ANY_ARGUMENT = "expand_kwargs"

_PLACEHOLDERS: dict[str, Any] = {
    **dict.fromkeys(
        ("namespace", "service_account", "service_account_name", "main_class", "java_class"), UNKNOWN
    ),
    **dict.fromkeys(("jar", "classpath"), UNKNOWN_JAR),
    **{name: [UNKNOWN] for name in ("command", "cmds", "args", "arguments")},
    "image": UNKNOWN_IMAGE,
    "application": UNKNOWN_APPLICATION,
    "master": "local",
}
"""Without one of these, a task would mean something else. Any other argument is left out."""
_LISTS_OF_PARTS = ("files", "jars", "py_files", "archives", "jar_volumes", "jvm_args")
_IDENTIFYING_KEY = re.compile(r"name|image|key|path|.*(Name|Path|_name|_path)")
_EMPTY = (None, "")


@dataclass
class Foreseen:
    operator: Any = None
    unknown: set[str] = field(default_factory=set)
    """The arguments of which only a run can tell all or a part."""
    blank: set[str] = field(default_factory=set)
    """Those of which nothing is known."""
    from_params: set[str] = field(default_factory=set)
    """Those that were rendered with the defaults of `params`."""


class OnlyARunCanTell(LaunchError):
    def __init__(self, message: str) -> None:
        super().__init__(Reason.INVALID_CONFIG, message)


def expansions(task: Any) -> Iterator[dict[str, Any]]:
    """The arguments of each instance of a mapped task. One that is not mapped has one, with none."""
    if not task.is_mapped or hasattr(task, "op_kwargs_expand_input"):
        yield {}
    elif isinstance(given := task.expand_input.value, Mapping):
        choices = [
            [each] if is_deferred(each) else list(each.items() if isinstance(each, Mapping) else each)
            for each in given.values()
        ]
        yield from (dict(zip(given, chosen, strict=True)) for chosen in itertools.product(*choices))
    else:
        for each in [given] if is_deferred(given) else given:
            yield {ANY_ARGUMENT: each} if is_deferred(each) else each


def foresee(task: Any, expanded: Mapping[str, Any]) -> Foreseen:
    """Takes one of the task's `expansions`."""
    found = Foreseen()
    found.operator = _unmapped(task, expanded, found) if task.is_mapped else task.prepare_for_execution()
    _Renderer(found).render_fields()
    if hasattr(task, "python_callable"):
        found.unknown.add("args")
    return found


def _unmapped(task: Any, expanded: Mapping[str, Any], found: Foreseen) -> Any:
    given = {name: value for name, value in expanded.items() if not is_deferred(value)}
    found.blank |= expanded.keys() - given.keys()
    found.unknown |= found.blank
    given |= {name: _PLACEHOLDERS[name] for name in found.blank & _PLACEHOLDERS.keys()}
    if ANY_ARGUMENT in found.blank and not task.partial_kwargs.get("image"):
        given["image"] = UNKNOWN_IMAGE
    # A subclass may require arguments of its own.
    required = _required(task.operator_class.__init__)
    given |= dict.fromkeys(found.blank & required - given.keys(), UNKNOWN)
    if hasattr(task, "op_kwargs_expand_input"):
        # The function is not called, but Airflow checks that it could be.
        lacking = _required(task.python_callable) - task.partial_kwargs["op_kwargs"].keys()
        given["op_kwargs"] = dict.fromkeys(lacking)
    try:
        return task.unmap(given)
    except Exception as error:
        if found.blank:
            names = ", ".join(sorted(found.blank))
            raise OnlyARunCanTell(f"Its operator cannot be made without what it expands: {names}.") from None
        raise LaunchError(Reason.INVALID_CONFIG, f"Its operator cannot be made: {error}") from None


def _required(function: Any) -> set[str]:
    return {
        name
        for name, each in inspect.signature(function).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _as_field(key: Any, value: Any) -> Any:
    return UNKNOWN_IMAGE if key == "image" and value is UNKNOWN else value


class _Renderer:
    """Replaces what only a run can tell, and has the operator render the rest."""

    def __init__(self, found: Foreseen) -> None:
        self._found, self._operator = found, found.operator
        self._env = self._operator.get_template_env()
        # A param that is empty by default is meant to be given.
        params = {name: value for name, value in self._operator.params.dump().items() if value not in _EMPTY}
        self._context = {"dag": self._operator.dag, "task": self._operator, "params": params}

    def render_fields(self) -> None:
        from jinja2 import TemplateError

        operator = self._operator
        for name in dict.fromkeys(operator.template_fields):
            if (given := getattr(operator, name, None)) is None or name in ("op_args", "op_kwargs"):
                continue
            try:
                setattr(operator, name, self._known_part(name, given))
                operator._do_render_template_fields(operator, [name], self._context, self._env, set())
            except TemplateError as error:
                message = f"A template in {name} is not valid: {type(error).__name__}: {error}"
                raise LaunchError(Reason.INVALID_CONFIG, message) from None

    def _known_part(self, name: str, given: Any) -> Any:
        known = self._unknown(name) if callable(given) else self._replaced(name, given)
        if known is UNKNOWN:
            self._found.blank.add(name)
            return _PLACEHOLDERS.get(name)
        if name == "classpath" and isinstance(known, list):
            return [UNKNOWN_JAR if entry is UNKNOWN else entry for entry in known]
        if name in _LISTS_OF_PARTS and isinstance(known, list):
            return [entry for entry in known if UNKNOWN not in str(entry)]
        return known

    def _replaced(self, name: str, value: Any) -> Any:
        """A copy, since Kubernetes' objects are rendered in place and other tasks may share them."""
        if isinstance(value, str) or is_deferred(value):
            return value if self._can_be_known(name, value) else self._unknown(name)
        if type(value) in (list, tuple):
            return [self._replaced(name, entry) for entry in value]
        if isinstance(value, dict):
            pairs = ((key, self._replaced(name, entry)) for key, entry in value.items())
            if name == "files":
                return {key: to for key, to in pairs if UNKNOWN not in (self._replaced(name, key), to)}
            # Elsewhere it may stand for a number, a quantity or a truth value, and would be none of those.
            return {
                key: _as_field(key, entry)
                for key, entry in pairs
                if entry is not UNKNOWN or name == "file_contents" or _IDENTIFYING_KEY.fullmatch(str(key))
            }
        if fields := getattr(value, "openapi_types", None) or getattr(value, "template_fields", None):
            value = copy.copy(value)
            for each in fields:
                if (inner := getattr(value, each)) is not None:
                    setattr(value, each, _as_field(each, self._replaced(name, inner)))
        return value

    def _can_be_known(self, name: str, value: Any) -> bool:
        from jinja2 import UndefinedError, meta, nodes

        if isinstance(value, str):
            tree = self._env.parse(value)
            names, filters = meta.find_undeclared_variables(tree), self._operator.dag.user_defined_filters
            # The Dag's own functions may read anything.
            calls = tree.find(nodes.Call) or any(
                f.name in (filters or ()) for f in tree.find_all(nodes.Filter)
            )
            if calls or names - self._context.keys():
                return False
            try:
                if names:
                    str(self._env.from_string(value).render(self._context))
            except UndefinedError:
                return False
            if "params" in names:
                self._found.from_params.add(name)
            return True
        if type(value).__name__ == "DagParam" and value.serialize()["name"] in self._context["params"]:
            self._found.from_params.add(name)
            return True
        return type(value).__name__ == "LiteralValue"

    def _unknown(self, name: str) -> str:
        self._found.unknown.add(name)
        return UNKNOWN
