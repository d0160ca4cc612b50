"""`make demo`: run the examples in real Airflow, with each Java task in a pod of a local cluster."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from devenv import java_sdk
from devenv.airflow.deployment import Airflow
from devenv.airflow.rest import DagRun, Json, RestApi
from devenv.cluster import Cluster, start_cluster
from devenv.pipelines import ETL, JOBS, SALES, SPARK, Pipelines, loaded_line, start_of
from devenv.release import WITH_ARCHIVES, install, spark_namespace
from devenv.tools import ROOT, program
from devenv.waiting import wait_for

_CLAIM = "airflow-jars"
_PROBE = "probe"
_EXAMPLES = {
    "": (SALES, ETL, JOBS),
    _PROBE: (SALES, ETL),
    **{name: (name,) for name in (SALES, ETL, JOBS, SPARK)},
}
_ENDED = ("success", "failed", "upstream_failed", "skipped", "removed")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RUN_TIMEOUT = 600

_PROBE_NOTICE = """\
This run does not use Apache's Java SDK, or any other. The tests' scripted JVM, the probe, plays the Java
tasks in Dags of the examples' shape, with made-up values. Airflow, the chart and jvmpods are real."""
_NOTICES = {
    _PROBE: _PROBE_NOTICE,
    JOBS: "This run uses published JARs, and needs no Java SDK.",
    SPARK: "This run uses real Spark, and needs no Java SDK.",
}
_PREPARING = {JOBS: "Fetching the JARs", SPARK: "Copying the application"}


class DemoFailed(Exception):
    pass


def main() -> int:
    example, keep = os.environ.get("EXAMPLE", ""), os.environ.get("KEEP", "")
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        if example not in _EXAMPLES:
            raise DemoFailed(
                f"EXAMPLE is {example!r}. Leave it out, or use {SALES}, {ETL}, {JOBS}, {SPARK} or {_PROBE}."
            )
        if keep not in ("", "0", "1"):
            raise DemoFailed(f"KEEP is {keep!r}. Leave it out, or use KEEP=1.")
        with contextlib.ExitStack() as stack:
            try:
                _demonstrate(stack, example, keep=keep == "1")
            finally:
                _ignore_stop_signals()
    except KeyboardInterrupt:
        print("Interrupted. Everything that the demo started has stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    except (DemoFailed, RuntimeError, TimeoutError) as error:
        print(f"\nerror: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    return 0


def _demonstrate(stack: contextlib.ExitStack, example: str, *, keep: bool) -> None:
    dag_ids = _EXAMPLES[example]
    shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jvmpods-demo-")))
    pipelines = Pipelines(shared, scripted=example == _PROBE)
    notice = _NOTICES.get(example) or f"This run uses {java_sdk.chosen().description}."
    print(notice, flush=True)
    # First, so that a failed build costs no cluster.
    for dag_id in dag_ids:
        building = f"Building the {'probe ' if pipelines.scripted else ''}JAR"
        with _step(f"{_PREPARING.get(dag_id, building)} for {dag_id}"):
            pipelines.add(dag_id)
    joining = os.environ.get("JVMPODS_REUSE_CLUSTER") == "1"
    with _step("Joining the cluster of `make cluster`" if joining else "Starting a cluster"):
        cluster = stack.enter_context(start_cluster())
        namespace = cluster.create_namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
        if joining:
            stack.callback(_remove_namespace, cluster, namespace)
    values: Json = {**WITH_ARCHIVES, "policy": {"claims": [_CLAIM]}}
    tasks_namespace = namespace
    if example == SPARK:
        with _step("Making Spark's namespace and image, for which the first run downloads 500 MB"):
            tasks_namespace = stack.enter_context(spark_namespace(cluster))
            values["taskNamespaces"] = {tasks_namespace: {"spark": True}}
            cluster.spark_image()
    with _step(f"Installing the chart with Helm, in the namespace {namespace}"):
        release = install(cluster, namespace, values)
    home = ROOT / "build" / "demo" / namespace
    with _step(f"Starting Airflow, with its logs in {home.relative_to(ROOT)}"):
        config = pipelines.config(release, _CLAIM)
        airflow = stack.enter_context(Airflow(home, bundle=pipelines.bundles, config=config))
        pipelines.prepare(airflow.api)
        airflow.api.set_variable("spark_namespace", tasks_namespace)
        print(f"    Airflow is at {airflow.url}", flush=True)

    failed = [dag_id for dag_id in dag_ids if not _run(airflow.api, dag_id)]
    print(f"\n{notice}", flush=True)
    if keep:
        _stay(airflow, cluster, tasks_namespace)
    if failed:
        raise DemoFailed(f"The run of {' and '.join(failed)} failed. Airflow's logs are in {home}")


def _run(api: RestApi, dag_id: str) -> bool:
    with _step(f"Running {dag_id}"):
        api.wait_for(lambda: _is_parsed(api, dag_id), f"Airflow to parse {dag_id}")
        run = api.trigger(dag_id)
        shown: set[str] = set()
        state = api.wait_for(lambda: _show_progress(run, shown), f"{dag_id} to end", _RUN_TIMEOUT)
        if state != "success":
            print(run.describe())
            return False
        if not (line := loaded_line(run)):
            raise DemoFailed(f"{dag_id} succeeded, but the log of its task load has no line `Loaded:`")
        print(f"    From the log of load: {line}")
    return True


def _is_parsed(api: RestApi, dag_id: str) -> bool:
    if errors := api.import_errors():
        raise DemoFailed("\n".join(f"Airflow cannot parse {name}: {why}" for name, why in errors.items()))
    return api.dag(dag_id) is not None


def _show_progress(run: DagRun, shown: set[str]) -> str | None:
    """Print each task that has ended since the last call. Return the run's state once that has ended."""
    state = run.state
    ended = [ti for ti in run.task_instances() if ti["state"] in _ENDED and ti["task_id"] not in shown]
    for ti in sorted(ended, key=lambda ti: ti["end_date"] or ""):
        shown.add(ti["task_id"])
        if start := start_of(run, ti["task_id"]):
            place = f"Java, in the pod {start.pod} ({start.kind} start, {start.seconds:.1f} s)"
        elif not ti["try_number"]:
            place = "(did not run)"
        else:
            place = "Java, with no pod" if _is_java(ti) else "Python, on the worker"
        print(f"    {ti['task_id']:<14} {ti['state']:<8} {place}", flush=True)
    return state if state in _ENDED else None


def _is_java(ti: Json) -> bool:
    return ti["queue"] == "java" or ti["operator_name"] in ("JvmOperator", "@task.jvm", "SparkOperator")


def _stay(airflow: Airflow, cluster: Cluster, namespace: str) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        print(f"\nAirflow's UI is at {airflow.url} and needs no login. To watch the pods:\n")
        kubectl = program("kubectl").relative_to(ROOT)
        print(f"    {kubectl} --kubeconfig {cluster.kubeconfig} -n {namespace} get pods -w")
        print("\nCtrl-C stops everything.", flush=True)
        wait_for(airflow.check_running, "Ctrl-C", float("inf"))


def _remove_namespace(cluster: Cluster, namespace: str) -> None:
    """A cluster that was joined goes on, and so would the demo's pods."""
    with _step(f"Removing the namespace {namespace}"):
        cluster.delete_namespace(namespace)
        wait_for(lambda: not cluster.list("Pod", namespace), "the demo's pods to stop", 120)


@contextlib.contextmanager
def _step(title: str) -> Iterator[None]:
    print(f"==> {title}", flush=True)
    started = time.monotonic()
    yield
    print(f"    done in {time.monotonic() - started:.0f} s", flush=True)


def _interrupt(*_: object) -> None:
    _ignore_stop_signals()
    # Not `print`, which may be what was interrupted. After SIGHUP there is no terminal.
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), b"\n==> Stopping\n")
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short. SIG_IGN would be inherited by its programs."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


if __name__ == "__main__":
    sys.exit(main())
