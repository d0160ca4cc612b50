"""`jvmpods check`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.findings import Findings
from jvmpods_coordinator.cli import source
from jvmpods_coordinator.cli.chart_values import ChartValues
from jvmpods_coordinator.cli.command import Result, as_yaml, command
from jvmpods_coordinator.cli.dag_folder import check_folder
from jvmpods_coordinator.cli.forked import Died, forked

_LABELS = {"faults": "Fault", "obstacles": "Obstacle", "warnings": "Warning", "unknown": "Not known"}


@command(plain="yaml")
@click.argument("dags_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--bundle-name", help="The Dag bundle, for overrides. By default Airflow's first.")
@click.option("--values", metavar="FILE", help="The release's Helm values. What they refuse is then a fault.")
@click.option("--release-namespace", default="airflow", show_default=True, help="Of the jvmpods chart.")
@click.option("--default-namespace", help="Of a task that names none. By default the release's.")
def check(
    kwargs_file: str | None,
    coordinator: str | None,
    dags_folder: Path,
    bundle_name: str | None,
    values: str | None,
    release_namespace: str,
    default_namespace: str | None,
) -> Result:
    """Find what would fail at launch, and print the chart's values that the tasks need. Needs no cluster.

    It also says whether each task of KubernetesPodOperator can move. The output is a values file for Helm,
    with the findings as its comments.
    """
    if not source.has_airflow():
        raise LaunchError(Reason.INVALID_CONFIG, "Importing Dags takes Airflow, which is not installed here.")
    if kwargs_file:
        source.load(kwargs_file, coordinator)
    chart = ChartValues(values, release_namespace, default_namespace or release_namespace)
    try:
        found = forked(lambda: check_folder(dags_folder.absolute(), bundle_name, kwargs_file, coordinator))
    except Died as death:
        found = f"Loading Airflow has ended the process, with {death}."
    if isinstance(found, str):
        raise LaunchError(Reason.INVALID_CONFIG, found)
    for each in found:
        chart.add(each)
    files = [_entry(each) for each in found if not each.task_id]
    tasks = [_entry(each) for each in found if each.task_id]
    ok = not any(each["faults"] for each in (*files, *tasks))
    report = {"ok": ok, "files": files, "tasks": tasks, "values": chart.needed()}
    comments = "\n".join(f"# {_printable(line)}".rstrip() for line in _lines(report))
    return Result(report, f"{comments}\n{as_yaml(report['values'])}", ok)


def _entry(found: Findings) -> Json:
    faults, warnings, unknown = (
        list(dict.fromkeys(each)) for each in (found.faults, found.warnings, found.unknown)
    )
    if not found.task_id:
        return {"file": found.file, "faults": faults, "warnings": warnings}
    ids = {"file": found.file, "dag_id": found.dag_id, "task_id": found.task_id, "operator": found.operator}
    verdict = (
        {"can_move": not faults, "obstacles": faults, "faults": []} if found.is_kpo else {"faults": faults}
    )
    return {**ids, **verdict, "warnings": warnings, "unknown": unknown}


def _lines(report: Json) -> Iterator[str]:
    entries = [*report["files"], *report["tasks"]]
    for entry in entries:
        yield _headline(entry)
        for key, label in _LABELS.items():
            for message in entry.get(key, ()):
                first, *rest = f"{label}: {message}".splitlines()
                yield from (f"    {first}", *(f"      {line}" for line in rest))
    moves = [entry["can_move"] for entry in report["tasks"] if "can_move" in entry]
    yield ""
    ours, faults = len(report["tasks"]) - len(moves), sum(len(entry["faults"]) for entry in entries)
    others = f"Tasks of KubernetesPodOperator: {len(moves)}, of which {sum(moves)} can move."
    yield f"Tasks of jvmpods: {ours}. {others} Faults: {faults}."
    yield "They need these values of the chart:" if report["values"] else "They need no further values."


def _headline(entry: Json) -> str:
    verdict = "FAILS" if entry["faults"] else "ok"
    if "task_id" not in entry:
        return f"{entry['file']}: {verdict}"
    if "can_move" in entry:
        verdict = "can move" if entry["can_move"] else "cannot move"
    return f"{entry['file']}: {entry['dag_id']}.{entry['task_id']} ({entry['operator']}): {verdict}"


def _printable(line: str) -> str:
    """YAML allows no control character, even in a comment."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
