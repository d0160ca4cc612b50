"""Airflow's real supervisor and Dag-file parse in real worker processes, with no scheduler or database.

with Supervised(folder) as airflow:
    task = airflow.start([steps.log("hello")], bundle=jars, config=stock_java()).wait()
    assert task.state == "success", task.describe()
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import sys
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from devenv.airflow.execution_api import ExecutionApi, TaskInstance, TaskKey
from devenv.airflow.settings import Bundles, Config, as_variables, bundle_list, environment, named
from devenv.airflow.workers import Job, WorkerProcess
from devenv.probe.steps import Step, script_variable
from devenv.processes import Process
from devenv.tools import ROOT
from devenv.waiting import wait_for

# If a child's sockets close just before it can be reaped, the supervisor sleeps for this whole interval.
_HEARTBEAT = {"workers.min_heartbeat_interval": 0.2}
_numbers = itertools.count(1)


class Task(Job):
    def __init__(self, worker: Worker, log: Path, ti: TaskInstance) -> None:
        super().__init__(worker, log)
        self.ti = ti
        self._api = worker.api

    @property
    def state(self) -> str:
        """The state that the API holds. It stays `running` if the supervisor reports no outcome."""
        return self.ti.state

    @property
    def retry_reason(self) -> str | None:
        return self.ti.retry_reason

    @property
    def exit_code(self) -> int | None:
        """What `supervise_task` returned; None if it raised or the worker died."""
        return self.outcome.get("result")

    @property
    def xcoms(self) -> dict[str, Any]:
        return self._api.xcoms.setdefault(self.ti.key, {})

    def wait_until_running(self, timeout: float = 60) -> Self:
        wait_for(lambda: self.ti.pid or self.done, f"the start of {self.log}", timeout)
        assert self.ti.pid, self.describe()
        return self

    def clear(self) -> None:
        """As a user who clears the task: `start` or the next heartbeat is refused."""
        self.ti.state = "restarting"

    def mark(self, state: str) -> None:
        """As a user who marks the task `failed` or `success`."""
        self.ti.state = state


class Parse(Job):
    @property
    def dags(self) -> dict[str, dict[str, Any]]:
        """Serialised Dags by id."""
        return self._result("dags")

    @property
    def import_errors(self) -> dict[str, str]:
        """By path within the bundle."""
        return self._result("import_errors")

    @property
    def sources(self) -> dict[str, str]:
        """What the Code view would show, by Dag id."""
        return self._result("sources")

    def kill_runtime(self) -> None:
        """SIGKILL the parse's process group, as Airflow does at the import timeout."""
        pid = wait_for(lambda: self.reported_pid, "the parse to start")
        if not self.done:
            os.killpg(pid, signal.SIGKILL)

    def _result(self, key: str) -> dict[str, Any]:
        assert "result" in self.outcome, self.describe()
        return self.outcome["result"][key]


class Trigger(Job):
    """Once done, it has fired or failed, or else it was cancelled or its triggerer has died."""

    @property
    def fired(self) -> bool:
        return "event" in self.outcome.get("result", {})

    @property
    def event(self) -> Any:
        return self.outcome["result"]["event"]

    @property
    def failure(self) -> str | None:
        return self.outcome.get("result", {}).get("failure") or self.error

    def wait_until_running(self, timeout: float = 60) -> Self:
        wait_for(lambda: self.reported_pid or self.done, "the trigger to start", timeout)
        return self

    def cancel(self) -> None:
        """As a triggerer does when the task is no longer deferred, which calls `on_kill`."""
        with contextlib.suppress(ProcessLookupError):
            self.worker.send_signal(signal.SIGUSR1)


class Worker(WorkerProcess):
    """Runs what it is given in turn, with one coordinator instance, as a Celery or local worker does."""

    def __init__(
        self, address: Path, env: Mapping[str, str], folder: Path, api: ExecutionApi, bundles: Bundles
    ) -> None:
        folder.mkdir(parents=True)
        super().__init__(address, env, folder / "worker.log")
        self.api = api
        self._bundles = bundles

    def start(
        self,
        script: Iterable[Step] | None = None,
        *,
        dag_id: str = "probe",
        task_id: str | None = None,
        run_id: str = "manual__2026-01-01T00:00:00+00:00",
        try_number: int = 1,
        map_index: int = -1,
        retries_left: bool = False,
        max_tries: int | None = None,
        queue: str = "java",
        dag_rel_path: str = "dag.py",
        bundle_name: str | None = None,
        bundle_version: str | None = None,
        token_lifetime: float = 600,
        state: str = "queued",
        ti: TaskInstance | None = None,
    ) -> Task:
        """Queue a task.

        :param task_id: unique by default. Tasks with the same Dag and task id share one script.
        :param dag_rel_path: a JAR makes this a task of a native Dag. The default is made, empty.
        :param bundle_name: by default the worker's first bundle.
        :param state: any but `queued` has `start` refused: `restarting` as cleared, `running` as a duplicate.
        :param ti: an earlier task's, to launch the same try again, as when Airflow requeues it.
        """
        number = next(_numbers)
        if ti is None:
            key = TaskKey(dag_id, run_id, task_id or f"task_{number}", map_index)
            ti = TaskInstance(key, try_number, retries_left, state, max_tries=max_tries)
        self.api.task_instances[ti.id] = ti
        if script is not None:
            self.api.variables.update([script_variable(ti.key.dag_id, ti.key.task_id, script)])
        bundle_name = bundle_name or next(iter(self._bundles))
        if dag_rel_path == "dag.py" and isinstance(root := self._bundles.get(bundle_name), Path):
            with contextlib.suppress(OSError):
                (root / dag_rel_path).touch(exist_ok=False)
        task = Task(self, self.output.with_name(f"task-{number}.log"), ti)
        ids = {"id": ti.id, "dag_version_id": str(uuid.uuid4()), **ti.key._asdict()}
        message = {
            "ti": {**ids, "try_number": ti.try_number, "queue": queue},
            "bundle": {"name": bundle_name, "version": bundle_version},
            "dag_rel_path": dag_rel_path,
            "token": self.api.token(ti.id, token_lifetime),
        }
        self.submit(task, {**message, "server": self.api.url, "log": str(task.log)})
        return task

    def parse(self, jar: Path, *, bundle_name: str | None = None) -> Parse:
        """Queue a parse of a JAR in one of the worker's local bundles."""
        name = bundle_name or next(iter(self._bundles))
        root = self._bundles[name]
        assert isinstance(root, Path), f"{name} is not a local bundle"
        parse = Parse(self, self.output.with_name(f"parse-{next(_numbers)}.log"))
        message = {
            "bundle": {"name": name},
            "bundle_path": str(root),
            "dag_rel_path": str(jar.relative_to(root)),
            "token": self.api.token(str(uuid.uuid4()), scope="execution"),
        }
        self.submit(parse, {**message, "server": self.api.url, "log": str(parse.log)})
        return parse

    def trigger(self, ti: TaskInstance) -> Trigger:
        """Queue the stored trigger of a deferred try, for which this process is the triggerer."""
        trigger = Trigger(self, self.output.with_name(f"trigger-{next(_numbers)}.log"))
        ids = {"id": ti.id, "dag_version_id": str(uuid.uuid4()), **ti.key._asdict()}
        message = {
            "ti": {**ids, "try_number": ti.try_number, "queue": "default"},
            "deferral": ti.deferral,
            "token": self.api.token(ti.id, 24 * 3600, "execution"),
        }
        self.submit(trigger, {**message, "server": self.api.url})
        return trigger


class Supervised:
    """A fake Execution API and a source of workers. Starting takes seconds, so share one between tests.

    :param config: for all workers. Logging and the API client read their options only from here.
    :param preload: modules to import before forking. They see this `env`, not a worker's.
    """

    def __init__(
        self,
        folder: Path,
        *,
        config: Config | None = None,
        env: Mapping[str, str] | None = None,
        preload: Sequence[str] = (),
    ) -> None:
        self.folder = folder.resolve()
        self._config = {**_HEARTBEAT, **(config or {})}
        self._workers: list[Worker] = []
        with contextlib.ExitStack() as stack:
            self.api = ExecutionApi()
            stack.callback(self.api.close)
            # Not under `folder`: a socket's path may have only about 100 bytes.
            self._address = Path(stack.enter_context(tempfile.TemporaryDirectory()), "workers")
            server = Process(
                [sys.executable, "-m", "devenv.airflow.fork_server", self._address, *preload],
                log=self.folder / "fork-server.log",
                env={**environment(self.folder / "home"), **as_variables(config or {}), **(env or {})},
                cwd=ROOT,
            )
            stack.callback(server.kill)
            stack.callback(self.close_workers)
            wait_for(lambda: server.check_running() or self._address.exists(), "Airflow's imports", 180)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def close_workers(self) -> None:
        """Kill all workers and whatever they left running. Call this after each test."""
        while self._workers:
            self._workers.pop().close()

    def worker(
        self,
        *,
        bundle: Path | Bundles | None = None,
        config: Config | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Worker:
        """Fork a worker.

        :param bundle: a folder, which becomes the bundle `dags`, or bundles by name. By default an empty one.
        :param config: Airflow options, such as those from `java_queue` or `stock_java`.
        """
        folder = self.folder / f"worker-{next(_numbers)}"
        bundles = named(bundle or folder)
        options = {
            "dag_processor.dag_bundle_config_list": bundle_list(bundles),
            **self._config,
            **(config or {}),
        }
        worker = Worker(self._address, {**as_variables(options), **(env or {})}, folder, self.api, bundles)
        self._workers.append(worker)
        return worker

    def start(
        self,
        script: Iterable[Step] | None = None,
        *,
        bundle: Path | Bundles | None = None,
        config: Config | None = None,
        env: Mapping[str, str] | None = None,
        **task: Any,
    ) -> Task:
        """Run one task in a worker of its own. The other arguments are those of `Worker.start`."""
        worker = self.worker(bundle=bundle, config=config, env=env)
        started = worker.start(script, **task)
        worker.retire()
        return started

    def parse(
        self,
        jar: Path,
        *,
        bundle: Path | Bundles | None = None,
        config: Config | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Parse:
        """Parse one JAR in a process of its own. The bundle is by default the JAR's folder."""
        worker = self.worker(bundle=bundle or jar.parent, config=config, env=env)
        parse = worker.parse(jar)
        worker.retire()
        return parse
