"""Gives a mapped task the attributes of its operator, so that one cluster policy serves both.

Airflow's own class has them only for `BaseOperator`'s arguments, and would ignore a change to any other.
"""

from __future__ import annotations

import inspect
from typing import Any

from airflow.sdk.bases.decorator import DecoratedMappedOperator
from airflow.sdk.definitions.mappedoperator import MappedOperator, OperatorPartial

from jvmpods import kpo_names
from jvmpods.pod_arguments import is_airflows_own


class _Mapped(MappedOperator):
    __slots__ = ()


class _DecoratedMapped(DecoratedMappedOperator):
    __slots__ = ()


class Partial(OperatorPartial):
    __slots__ = ()

    def expand(self, **mapped_kwargs: Any) -> Any:
        kpo_names.refuse(self.operator_class, self.kwargs["task_id"], mapped_kwargs)
        return super().expand(**mapped_kwargs)

    def _expand(self, expand_input: Any, *, strict: bool) -> Any:
        return adopt(super()._expand(expand_input, strict=strict))


def add_attributes(operator: type[Any]) -> None:
    for name, parameter in inspect.signature(operator.__init__).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            for mapped in (_Mapped, _DecoratedMapped):
                setattr(mapped, name, _attribute(name, parameter.default))


def adopt(task: Any) -> Any:
    """Airflow has no hook for the class of a mapped task."""
    unused = set(_defaults(task))
    if decorated := isinstance(task, DecoratedMappedOperator):
        unused -= inspect.signature(task.python_callable).parameters.keys()
    kpo_names.warn_of_defaults(task.operator_class, unused)
    task.__class__ = _DecoratedMapped if decorated else _Mapped
    return task


def _attribute(name: str, default: Any) -> property:
    is_size = name.endswith("resources")
    names = ("container_resources", "resources") if is_size else (name,)

    def check_not_expanded(task: Any) -> None:
        if isinstance(expanded := task.expand_input.value, dict) and expanded.keys() & names:
            raise AttributeError(f"{task.task_id} expands {name}, so each of its instances has its own.")

    def read(task: Any) -> Any:
        check_not_expanded(task)
        given = (
            layer[key] for layer in (task.partial_kwargs, _defaults(task)) for key in names if key in layer
        )
        return next((value for value in given if not (is_size and is_airflows_own(value))), default)

    def write(task: Any, value: Any) -> None:
        if not (is_size and is_airflows_own(value)):
            check_not_expanded(task)
            task.partial_kwargs[names[0]] = value

    return property(read, write)


def _defaults(task: Any) -> dict[str, Any]:
    parents = (parent for parent in (task.dag, task.task_group) if parent is not None)
    return {name: value for parent in parents for name, value in (parent.default_args or {}).items()}
