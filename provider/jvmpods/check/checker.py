"""Checks a bundle's jvmpods.yaml, and each instance of a task."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from jvmpods.check.launch import Rehearsal, attempt
from jvmpods.check.pod_fields import field_faults
from jvmpods.masking import mask_secrets
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.dag_file import class_of, is_ours
from jvmpods_coordinator.airflow.findings import Findings
from jvmpods_coordinator.airflow.masker import AirflowMasker
from jvmpods_coordinator.airflow.unknowns import Foreseen, expansions, foresee
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle

_MOST_INSTANCES = 256
_BEFORE_THE_JOB = ("render_template_fields", "pre_execute", "execute", "execute_sync", "execute_async")

try:
    # Here, or the process of each Dag's file would spend seconds on it.
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
except ModuleNotFoundError:
    _KPO: tuple[type, ...] = ()
else:
    from jvmpods.pod_operator import moved, obstacles

    _KPO = (KubernetesPodOperator,)


class Checker:
    def __init__(self, bundle: DagBundle, kwargs_of: Callable[[str | None], Kwargs]) -> None:
        self._bundle, self._kwargs_of = bundle, kwargs_of
        self._told: set[str] = set()

    def check_bundle_file(self) -> Iterator[Findings]:
        """First, so that each task need not repeat its faults."""
        try:
            top = bundle_file.read(self._bundle.root) if self._bundle.root else None
        except LaunchError as error:
            self._bundle = self._bundle._replace(root=None)
            yield Findings(bundle_file.NAME, faults=[self.redact(error.diagnosis.message)])
            return
        layers = [top, *map(top.override, range(len(top.overrides)))] if top else []
        found = [
            (layer.where("pod_template"), fault)
            for layer in layers
            for template in layer.templates
            for fault in field_faults(template)
        ]
        self._told = {fault for _, fault in found}
        if found:
            yield Findings(bundle_file.NAME, faults=[f"{where}: {fault}" for where, fault in found])

    def check_task(self, task: Any, file: str) -> Iterator[Findings]:
        is_kpo = issubclass(class_of(task), _KPO) and not is_ours(task)
        if not (is_kpo or is_ours(task)):
            return
        found = Findings(file, task.dag_id, task.task_id, task.operator_name, is_kpo)
        found.faults += obstacles(task) if is_kpo else []
        instances = iter(()) if found.faults else expansions(task)
        for expanded in itertools.islice(instances, _MOST_INSTANCES):
            with attempt(found):
                self._check_instance(foresee(task, expanded), found)
        if next(instances, None) is not None:
            found.unknown.append(f"Only its first {_MOST_INSTANCES} instances are checked.")
        found.faults = [fault for fault in found.faults if is_kpo or fault not in self._told]
        for messages in (found.faults, found.warnings, found.unknown):
            messages[:] = map(AirflowMasker().redact, messages)
        yield found

    def _check_instance(self, instance: Foreseen, found: Findings) -> None:
        operator = instance.operator
        if instance.unknown:
            found.unknown.append(f"Only a run can tell: {', '.join(sorted(instance.unknown))}.")
        if instance.from_params:
            found.unknown.append(
                f"Checked with the default params: {', '.join(sorted(instance.from_params))}."
            )
        unless = None
        if method := next(_own_methods(type(operator)), None):
            found.unknown.append(f"Its class has its own `{method}`, which may change its arguments.")
            unless = f"Unless `{method}` sees to it"
        elif self._bundle.root is None and not isinstance(operator, _KPO):
            unless = f"Unless {bundle_file.NAME} sees to it"
        if found.is_kpo:
            instance.operator = moved(operator)
        Rehearsal(instance, found, unless).run(self._kwargs_of, self._bundle)

    def redact(self, text: str) -> str:
        """For text that is not ours, in which a password may stand beside its name."""
        mask_secrets(text)
        return AirflowMasker().redact(text)


def _own_methods(operator: type) -> Iterator[str]:
    """Those of a team's subclass that run before the job is made, and that need a run."""
    for base in operator.__mro__:
        if not base.__module__.startswith(("jvmpods.", "airflow.")):
            yield from (name for name in _BEFORE_THE_JOB if name in vars(base))
