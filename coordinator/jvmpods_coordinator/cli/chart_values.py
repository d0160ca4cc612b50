"""Works out the chart's values that pods need, by the operator's own policy."""

from __future__ import annotations

from typing import Any

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json, PodRecipe
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.merge import merge
from jvmpods_api.policy.model import Policy
from jvmpods_api.policy.refusal import allowing, never_allowed
from jvmpods_api.policy.violations import SHAPE_ERRORS, Home, Violation, violations
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.findings import Findings
from jvmpods_coordinator.airflow.unknowns import UNKNOWN
from jvmpods_coordinator.config.documents import as_json, read_map
from jvmpods_coordinator.config.kwargs import validate

_HOME = Home("jvmpods", "jvmpods-ca")
_JAR_LIMITS = {"maxBundleSize": "1Gi", "cacheSize": "4Gi"}


class ChartValues:
    """Starts from the chart's defaults, or from a release's values, whose refusals are then faults."""

    def __init__(self, file: str | None, release_namespace: str, default_namespace: str) -> None:
        self._file, self._home, self._default = file, release_namespace, default_namespace
        self._found: dict[str, list[Violation]] = {}
        given: Json = as_json(read_map(file, "--values")) if file else {}
        try:
            listed = {**(given.get("taskNamespaces") or {}), release_namespace: given.get("policy")}
            self._policies = {name: self._policy(name, entry or {}) for name, entry in listed.items()}
            secrets = given.get("imagePullSecrets") or []
            sizes = (given.get("sidecar") or {}).get("resources") or {}
            self._pods = PodSettings(
                pull_secrets=[each["name"] if isinstance(each, dict) else each for each in secrets],
                sidecar_resources=merge(PodSettings().sidecar_resources, sizes),
            )
            jars = merge(_JAR_LIMITS, given.get("jars") or {})
            self._most_sent = int(min(parse_quantity(str(jars[name])) for name in _JAR_LIMITS))
        except SHAPE_ERRORS as error:
            message = f"{file} does not have the form of the jvmpods chart's values: {error}"
            raise LaunchError(Reason.INVALID_CONFIG, message) from None

    def _policy(self, namespace: str, entry: Json) -> Policy:
        fields = {key: value for key, value in entry.items() if value is not None}
        fields.pop("airflowServiceAccounts", None)
        return validate(Policy, fields, f"The values for the namespace {namespace} in {self._file}")

    def add(self, task: Findings) -> None:
        """Take in what its pods need, and add to its findings."""
        needs = [
            (name or self._default, self._needs(task, name or self._default, pod)) for name, pod in task.pods
        ]
        if task.is_kpo and task.faults:
            return
        for namespace, found in needs:
            lacks = [each.what for each in found]
            if namespace == UNKNOWN:
                task.unknown += [f"Its namespace must allow {what}." for what in lacks]
                continue
            self._found.setdefault(namespace, []).extend(found)
            if self._file and not task.is_kpo:
                task.faults += [f"{self._file} does not allow {what} in {namespace}." for what in lacks]
                if namespace not in self._policies:
                    task.faults.append(f"{self._file} does not have {namespace} in taskNamespaces.")

    def _needs(self, task: Findings, namespace: str, recipe: PodRecipe) -> list[Violation]:
        if recipe.sent_bytes > self._most_sent:
            task.faults.append(
                f"It sends {recipe.sent_bytes:,} bytes, and the chart's values jars.maxBundleSize and "
                f"jars.cacheSize allow {self._most_sent:,}. Raise them and pass --values, or use a volume."
            )
        policy, found = self._policies.get(namespace, Policy()), list[Violation]()
        try:
            pod = build_pod(recipe, self._pods, {}, restricted=policy.restricted)
            found += violations(pod, policy, self._pods, _HOME if namespace == self._home else None)
        except SHAPE_ERRORS as error:
            if not task.faults:
                task.faults.append(f"A field of its pod has the wrong shape: {error!r}.")
        task.faults += never_allowed(found)
        unknown = [each for each in found if each.field and UNKNOWN in each.what]
        task.unknown += [
            f"The chart's {each.field} must have a name that only a run can tell." for each in unknown
        ]
        return [each for each in found if each.field and each not in unknown]

    def needed(self) -> Json:
        values: dict[str, Any] = {}
        for namespace, found in sorted(self._found.items()):
            changed = allowing(self._policies.get(namespace, Policy()), sorted(found, key=_order))
            if namespace != self._home and (changed or namespace not in self._policies):
                values.setdefault("taskNamespaces", {})[namespace] = changed
            elif changed:
                values["policy"] = changed
        return dict(sorted(values.items()))


def _order(violation: Violation) -> tuple[str, str]:
    return str(violation.field), str(violation.value)
