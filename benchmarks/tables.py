"""The generated blocks of docs/performance.md."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from benchmarks import targets
from benchmarks.intervals import interval
from benchmarks.result import START_FLOORS, Result

TIMES = "\N{MULTIPLICATION SIGN}"
JVMS = {
    "apache": "Apache's Java SDK",
    "offline": "the offline SDK in place of Apache's",
    None: "the tests' probe in place of an SDK",
}
_NOT_MEASURED = "This run did not measure it."
_KPO = "`KubernetesPodOperator`"
_TASKS = {
    ("start_ms", "From the coordinator's call to the task's first line"): {
        "local": "Local",
        "local_fresh_worker": "Local, in a fresh worker process",
        "local_archive": "Local, with a hand-made archive",
        "warm": "Warm",
        "warm_fresh_worker": "Warm, in a fresh worker process",
        "cold": "Cold",
        "cold_forwarded": "Cold, with a forwarder on each hop",
        "cold_first": "Cold, with no archive yet",
    },
    ("start_ms", "The same for six tasks at once"): {"burst_local": "Local", "burst": "A pool of two"},
    ("task_ms", "A whole empty task"): {
        "local": "Local",
        "local_no_sleep": "Local, without the supervisor's sleep",
        "pod_operator": _KPO,
        "warm": "Warm",
        "cold": "Cold",
    },
    ("job_ms", "A whole task of a plain JAR"): {
        "bash": "`BashOperator`",
        "pod_operator": _KPO,
        "warm": "Warm",
        "cold": "Cold",
    },
    ("call_ms", "One `getVariable`"): {
        "local": "Local",
        "floor": "The floor: local, behind bare hops",
        "pod": "Pod",
        "forwarded": "Pod, with a forwarder on each hop",
    },
    ("xcom_ms", "Push and pull 50 MiB"): {"local": "Local", "pod": "Pod"},
}
_BUNDLE = {
    ("bundle_ms", "150 JARs of 200 MiB in all"): {
        "copy": "Copied and hashed once",
        "floor": "The floor: two bare TLS hops",
        "sent": "Sent into a new pod",
        "cached": "The same, from the operator's cache",
        "volume": "Read by a new pod from a volume",
    }
}
_STARTS = {
    "warm": "Warm",
    "warm_fresh_worker": "Fresh worker",
    "cold": "Cold",
    "cold_first": "No archive yet",
}
_FLOORS = {
    "cold_floor": "The floor",
    "launch_floor": "Bare launch",
    "first_launch_floor": "The same, no archive",
}
# The suffix of a step's name, and each floor's figure for that step.
_STEPS: dict[str, tuple[str, dict[str, str]]] = {
    "Find and fingerprint the JARs": ("_find_jars", {}),
    "Create the `JvmTask`": ("_submit", {}),
    "Wait for a connected JVM": ("_wait_for_jvm", {floor: parts[0] for floor, parts in START_FLOORS.items()}),
    "From there to the task's first line": (
        "_after_connecting",
        {floor: parts[1] for floor, parts in START_FLOORS.items()},
    ),
    "In all": ("", {floor: floor for floor in _FLOORS}),
}
_PROFILES = {
    "Warm": ["warm"],
    "Cold": ["cold"],
    "No archive yet": ["cold_first"],
    "The floor": list(START_FLOORS["cold_floor"]),
    "Local": ["local"],
}
_PROCESSES = {
    "api_server": "Kubernetes' API server",
    "etcd": "etcd",
    "scheduler": "Kubernetes' scheduler",
    "controller_manager": "Kubernetes' controller manager",
    "node": "The node",
    "operator": "The operator",
    "worker": "Airflow's worker process",
    "airflow": "Airflow's other processes",
    "benchmark": "The benchmark",
    "rest": "The rest: JVM, sidecar, JVM proxy, sandboxes",
    "total": "In all",
}
_SCALE = {
    "Lost": ("lost", "{}"),
    "Time per task": ("ms_per_task", "{:.0f} ms"),
    "Operator's CPU per task": ("operator_cpu_ms_per_task", "{:.0f} ms"),
    "API calls per task": ("api_calls_per_task", "{:.1f}"),
    "Operator's memory per task": ("kib_per_task", "{:.0f} KiB"),
    "Operator's peak": ("operator_mib", "{:,.0f} MiB"),
}


def blocks(result: Result) -> dict[str, str]:
    made = {
        "run": _run(result),
        "targets": _targets(result),
        "floors": _floors(result),
        "tasks": _spread(result, _TASKS),
        "steps": _steps(result),
        "cpu": _cpu(result),
        "bundle": _bundle(result),
        "memory": _memory(result),
        "scale": _scale(result),
        "relay": _relay(result),
        "failover": _failover(result),
    }
    return {name: text or _NOT_MEASURED for name, text in made.items()}


def _run(result: Result) -> str:
    versions = ", ".join(f"{name.capitalize()} {number}" for name, number in result["versions"].items())
    facts = {
        "Command": f"`{result['command']}`",
        "Date and commit": f"{result['date']}, `{result['commit']}`",
        "Duration": f"{result['minutes']} minutes" if "minutes" in result else "Interrupted",
        "Machine": f"{result['cores']} cores of {result['cpu']}, shared by Airflow, Kubernetes and the pods",
        "Versions": f"{versions}, with {JVMS[result['sdk']]}",
        "Cluster": f"`{result.get('cluster', 'none')}`",
    }
    if "stolen_share" in result:
        facts["CPU steal"] = f"The hypervisor withheld {result['stolen_share']:.0%} of the CPU time wanted"
    return _table(["The run", ""], facts.items())


def _targets(result: Result) -> str:
    rows = []
    for target in targets.TARGETS:
        if (measured := target.measured(result)) is None:
            figure, word = "", "**Failed**" if target in targets.due(result) else "Not run"
        else:
            figure = f"{measured:.2f}" if target.other else f"{measured:.0f}"
            word = "Met" if target.is_met(result) else "**Missed**"
        what = f"`{target.name}` / `{target.other}`" if target.other else f"`{target.name}`"
        spread = _interval(result, target, target.name)
        rows.append([f"`{target.key}`", what, figure, spread, f"{target.most}", word])
    table = _table(["Key", "Figure", "Measured", "95% interval", "At most", "Verdict"], rows)
    failures = "\n".join(f"- {failure}" for failure in targets.failures(result))
    return f"{table}\n\nThese measurements **failed**:\n\n{failures}" if failures else table


def _floors(result: Result) -> str:
    rows = []
    for target in targets.TARGETS:
        measured = target.measured(result)
        least = targets.ratio(result, target.key, target.floor or "", target.other or "")
        if measured and least:
            what = f"`{target.name}` / `{target.other}`"
            figures = f"{measured:.2f}", f"{target.most}", f"`{target.floor}`", f"{least:.2f}"
            spread = _interval(result, target, target.floor or "")
            rows.append([f"`{target.key}`", what, *figures, spread, "Yes" if least > target.most else "No"])
    head = ["Key", "Figure", "Measured", "At most", "Floor", "Its ratio", "95% interval", "Out of reach"]
    return _table(head, rows)


def _interval(result: Result, target: targets.Target, name: str) -> str:
    ends = interval(result, target.key, name, target.other or "")
    return "{:.2f} to {:.2f}".format(*ends) if ends else ""


def _spread(result: Result, groups: dict[tuple[str, str], dict[str, str]]) -> str:
    rows = []
    for (key, title), labels in groups.items():
        spread = result["spread"].get(key, {})
        for position, name in enumerate(name for name in labels if name in spread):
            found, decimals = spread[name], 1 if key == "call_ms" else 0
            figures = [
                str(found["samples"]),
                *(_millis(found[which], decimals) for which in ("median", "p95")),
            ]
            rows.append(["" if position else f"{title} (`{key}`)", labels[name], f"`{name}`", *figures])
    return _table(["What", "Contender", "Name", "Samples", "Median", "p95"], rows)


def _steps(result: Result) -> str:
    start = result.get("start_ms", {})
    floors = {floor: title for floor, title in _FLOORS.items() if floor in start}
    rows = [
        [
            title,
            *(_millis(start.get(name + suffix)) for name in _STARTS),
            *(_millis(start.get(figures.get(floor, ""))) for floor in floors),
        ]
        for title, (suffix, figures) in _STEPS.items()
    ]
    return _table(["Step", *_STARTS.values(), *floors.values()], (row for row in rows if any(row[1:])))


def _cpu(result: Result) -> str:
    def cell(process: str, pieces: list[str]) -> str:
        used = result.get("cpu_ms", {})
        found = [used[name] for piece in pieces if (name := f"{piece}.{process}") in used]
        whole = all(f"{piece}.total" in used for piece in pieces)
        return f"{round(sum(found)):,}" if found and whole else ""

    rows = [
        [title, *(cell(name, pieces) for pieces in _PROFILES.values())] for name, title in _PROCESSES.items()
    ]
    return _table(["Process", *_PROFILES], (row for row in rows if any(row[1:])))


def _bundle(result: Result) -> str:
    pairs = ("sent", "copy"), ("floor", "copy"), ("volume", "copy"), ("sent", "floor")
    ratios = [
        f"`{name}` / `{other}` is {ratio:.2f}"
        for name, other in pairs
        if (ratio := targets.ratio(result, "bundle_ms", name, other))
    ]
    table = _spread(result, _BUNDLE)
    return f"{table}\n\nAs ratios, {', '.join(ratios)}." if ratios else table


def _memory(result: Result) -> str:
    if not (memory := result.get("memory_mib")):
        return ""
    return (
        f"At their peak, with 50 MiB passing each way, the sidecar has {memory['sidecar']:.0f} MiB resident "
        f"and the JVM proxy (`stand_in`) {memory['stand_in']:.0f} MiB."
    )


def _scale(result: Result) -> str:
    columns = {
        f"{int(count):,}, with {jars}": found
        for key, jars in (("scale", "one JAR"), ("scale_many_jars", "150 JARs"))
        for count, found in result.get(key, {}).items()
    }
    rows = (
        [title, *(form.format(found[key]) for found in columns.values())]
        for title, (key, form) in _SCALE.items()
    )
    return _table(["Tasks at once through one operator", *columns], rows) if columns else ""


def _relay(result: Result) -> str:
    if not (relay := result.get("relay")):
        return ""
    rows = [
        ["Small messages", f"{relay['messages_per_s']:,.0f} a second", f"{relay['messages_cpu_share']:.0%}"],
        ["Bulk data", f"{relay['mib_per_s']:,.0f} MiB a second", f"{relay['bytes_cpu_share']:.0%}"],
    ]
    return _table(["Load", "Through one relay", "Of one core, in the operator"], rows)


def _failover(result: Result) -> str:
    if "failover_s" not in result:
        return ""
    return f"A standby served {result['failover_s']} s after its leader was killed (one sample)."


def _millis(value: float | None, decimals: int = 0) -> str:
    return "" if value is None else f"{value:,.{decimals}f}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = (f"| {' | '.join(row)} |".replace("|  ", "| ") for row in [head, ["---"] * len(head), *body])
    return "\n".join(lines) if body else ""
