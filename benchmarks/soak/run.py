"""One soak: keeps tasks running while the faults strike, and then counts."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.soak import counts, faults, leaks
from benchmarks.soak.monitor import FINISHED, Jvm, Monitor
from benchmarks.soak.observer import Observer
from benchmarks.soak.scheduler import SECRET, Scheduler
from benchmarks.soak.tries import Try
from devenv import probe
from devenv.airflow.supervised import Supervised
from devenv.cluster import Cluster
from devenv.faults import operator
from devenv.faults.api_proxy import ApiProxy
from devenv.faults.link_proxy import LinkProxy
from devenv.release import WITH_ARCHIVES, WORKER_ACCOUNT, temporary_release
from devenv.site import PRELOAD, Site, instance_id
from devenv.waiting import wait_for

Result = dict[str, Any]
Say = Callable[[str], object]

_ROUNDS_TO_MEET_ALL = 5
_PATIENCE = 300
_PRELOAD = (*PRELOAD, "jvmpods.execution", "jvmpods.operators", "devenv.airflow.trigger_runner")
# A supervisor sleeps for all of this time if it sees a stopped task's sockets close before its exit.
_AIRFLOW = {"core.killed_task_cleanup_time": 30}


class Soak:
    def __init__(
        self, site: Site, monitor: Monitor, observer: Observer, scheduler: Scheduler, chaos: faults.Faults
    ) -> None:
        self._site = site
        self._monitor = monitor
        self._observer = observer
        self._scheduler = scheduler
        self._tries = scheduler.tries
        self._faults = chaos

    def run(self, count: int, say: Say) -> Result:
        """Run that many tries, and more as victims while some kind of fault has not met a running task."""
        reported = 0
        # A try that never ends is counted.
        with contextlib.suppress(TimeoutError), ThreadPoolExecutor(1) as pool:
            chaos = pool.submit(self._faults.run)
            try:
                while not chaos.done() and (len(self._tries) < count or self._owes_a_fault()):
                    wait_for(self._scheduler.has_room, "a task to end", _PATIENCE)
                    if len(self._tries) < count or self._faults.seeks_a_victim:
                        self._scheduler.start_task()
                    else:
                        time.sleep(0.2)
                    if len(self._tries) >= reported + 25:
                        reported = len(self._tries)
                        say(f"{len(self._tries)} tries, and these faults: {dict(self._faults.caused)}")
            finally:
                self._faults.stop.set()
        chaos.result()
        with contextlib.suppress(TimeoutError):
            wait_for(self._scheduler.all_have_ended, "the last tasks", _PATIENCE)
            wait_for(lambda: not self._site.release.task_pods(), "the pods to go", 150)
        self._faults.close()
        return self._result(say)

    def _owes_a_fault(self) -> bool:
        """A late resume and a slow API take long, but need no further task once they have a victim."""
        met = self._met()
        under_way = {kind for attempt in self._tries if not attempt.done for kind in attempt.ordeals}
        under_way &= {"late_resume", "slow_api"}
        owed = [kind for kind, times in met.items() if not times and kind not in under_way]
        return self._faults.rounds < _ROUNDS_TO_MEET_ALL and bool(owed)

    def _met(self) -> dict[str, int]:
        """Crashes, retries, joins and late resumes are the doing of the tasks and the scheduler."""
        finished = [
            attempt
            for attempt in self._tries
            if any(FINISHED in jvm.stages for jvm in self._monitor.jvms_of(attempt.task.ti.id))
        ]
        return {
            **{kind: self._faults.met[kind] for kind in faults.KINDS},
            "late_resume": sum(attempt in finished for attempt in self._scheduler.resumed_late),
            "crash": sum(attempt.crashes and not attempt.faults for attempt in finished),
            "retry": sum(attempt.task.ti.try_number > 1 for attempt in finished),
            "join": sum(bool(self._left_to(attempt)) and attempt.joined for attempt in self._tries),
        }

    def _left_to(self, attempt: Try) -> list[Jvm]:
        return self._monitor.jvms_of(*attempt.ids[:-1])

    def _leaked_pods(self, say: Say) -> int:
        pods = self._site.release.task_pods()
        for pod in pods:
            say(f"The pod {pod['metadata']['name']} is left.")
            for attempt in self._tries:
                if instance_id(pod) in attempt.ids:
                    say(f"It was that of {_describe(attempt)}")
        return len(pods)

    def _leaked_secrets(self, say: Say) -> leaks.Leaks:
        found = self._observer.leaks
        self._observer.read_operator_log()
        found.search_state_store(self._site.airflow.api.state_writes, self._observer.secret_hashes)
        for attempt in self._tries:
            found.search(leaks.DATABASE, [attempt.task.ti.rendered, attempt.task.ti.reports])
            for part in attempt.parts:
                found.search(leaks.TASK_LOG, part.records())
        for place, excerpts in found.found.items():
            say(f"Secrets in {place}: {len(excerpts)}, such as these:")
            for excerpt in list(excerpts.values())[:5]:
                say(f"  {excerpt}")
        return found

    def _result(self, say: Say) -> Result:
        secrets = self._leaked_secrets(say)
        total = Counter(leaked_pods=self._leaked_pods(say), leaked_secrets=len(secrets))
        for attempt in self._tries:
            if found := counts.count(
                attempt, self._monitor.jvms_of(attempt.task.ti.id), self._left_to(attempt)
            ):
                say(f"{dict(found)} in {_describe(attempt)}")
                total += found
        met = self._met()
        return {
            "tasks": len(self._tries),
            "succeeded": sum(attempt.task.state == "success" for attempt in self._tries),
            "jobs": sum(attempt.kind != "sdk" for attempt in self._tries),
            "deferred": sum(attempt.deferred for attempt in self._tries),
            "durable_tasks": sum(attempt.durable for attempt in self._tries),
            "durable_joined": met["join"],
            **{name: total[name] for name in counts.COUNTS},
            "faults": {**self._faults.caused, "late_resume": len(self._scheduler.resumed_late)},
            "met_running_tasks": met,
            "never_met": [kind for kind, times in met.items() if not times],
            "never_searched": [place for place, size in secrets.searched.items() if not size],
        }


def _describe(attempt: Try) -> str:
    task, after = attempt.task, sorted(attempt.faults | attempt.ordeals)
    name = f"try {task.ti.try_number} of {task.ti.key.task_id} ({attempt.kind}, durable={attempt.durable})"
    return f"{name}, {task.state} after {after}: {task.describe()}"


def soak(cluster: Cluster, folder: Path, tasks: int, seed: int, say: Say) -> Result:
    """`folder` gets the bundles and the task logs."""
    began = time.monotonic()
    values = {"replicas": 2, "workerGraceSeconds": faults.WORKER_GRACE, "policy": {"secrets": [SECRET]}}
    with contextlib.ExitStack() as stack:
        airflow = stack.enter_context(Supervised(folder / "airflow", config=_AIRFLOW, preload=_PRELOAD))
        release = stack.enter_context(temporary_release(cluster, values | WITH_ARCHIVES))
        api = stack.enter_context(contextlib.closing(ApiProxy(cluster)))
        links = [stack.enter_context(contextlib.closing(LinkProxy(release.relay_address))) for _ in range(2)]
        operator.divert(release, api=api, sidecars=links[1])
        observer = stack.enter_context(contextlib.closing(Observer(release)))
        monitor = stack.enter_context(contextlib.closing(Monitor(observer.try_of)))
        site = Site(release, airflow, probe.write_jar(folder / "bundle" / "probe.jar").parent)
        kubeconfig = cluster.kubeconfig_for(release.namespace, WORKER_ACCOUNT, server=api.url)
        kwargs = {"kubeconfig": kubeconfig, "relay_url": links[0].url}
        scheduler = Scheduler(site, monitor, folder / "jobs", kwargs)
        monitor.orders = scheduler.orders
        chaos = faults.Faults(site, api, links, monitor, observer, scheduler, seed)
        result = Soak(site, monitor, observer, scheduler, chaos).run(tasks, say)
    return {**result, "seed": seed, "seconds": round(time.monotonic() - began)}


def is_clean(result: Result) -> bool:
    return not any(result[name] for name in (*counts.COUNTS, "never_met", "never_searched"))
