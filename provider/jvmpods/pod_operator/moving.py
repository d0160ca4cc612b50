"""For `jvmpods check`: whether a task of `KubernetesPodOperator` can move, and what it would then be."""

from __future__ import annotations

import inspect
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from jvmpods.pod_operator import support
from jvmpods.pod_operator.operator import JvmPodOperator


def obstacles(task: Any) -> list[str]:
    """A sentence or two for each. A mapped task is judged without the arguments that it expands."""
    operator = task.operator_class if task.is_mapped else type(task)
    for base in operator.__mro__[: operator.__mro__.index(KubernetesPodOperator)]:
        if base.__module__.startswith("airflow.providers.") and issubclass(base, KubernetesPodOperator):
            name = getattr(base, "custom_operator_name", None) or base.__name__
            return [f"{name} is a provider's own subclass of KubernetesPodOperator, and stays one."]
    given = vars(task)
    if task.is_mapped:
        given = support.with_defaults({**task.partial_kwargs, "dag": task.dag, "task_group": task.task_group})
    return [*support.refused_arguments(given), *support.refused_methods(operator)]


def moved(task: KubernetesPodOperator) -> JvmPodOperator:
    """Return a copy of an unmapped task, as if its class had `JvmPodOperator` in the original's place."""
    if found := obstacles(task):
        raise ValueError(" ".join(found))
    own: Any = type(task)
    copy: Any = task.prepare_for_execution()
    if own is KubernetesPodOperator:
        copy.__class__ = JvmPodOperator
    else:
        copy.__class__ = type(own)(own.__name__, (own, JvmPodOperator), {"__module__": own.__module__})
    defaults = support.with_defaults({"dag": task.dag, "task_group": task.task_group})
    for name, parameter in inspect.signature(JvmPodOperator.__init__).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            vars(copy).setdefault(name, defaults.get(name, parameter.default))
    result: JvmPodOperator = copy
    return result
