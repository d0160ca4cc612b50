"""One soak: keeps tasks running while the faults strike, and then counts."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.soak import counts, faults, tries
from benchmarks.soak.monitor import FINISHED, Jvm, Monitor
from benchmarks.soak.tries import Try
from devenv.airflow.supervised import Supervised
from devenv.cluster import Cluster
from devenv.faults import operator
from devenv.faults.api_proxy import ApiProxy
from devenv.faults.link_proxy import LinkProxy
from devenv.probe import steps
from devenv.probe.steps import Step
from devenv.release import WITH_ARCHIVES, WORKER_ACCOUNT, temporary_release
from devenv.site import Site, instance_id
from devenv.waiting import wait_for

Result = dict[str, Any]

_AT_ONCE = 4
_CRASHES = {1: steps.crash("The soak's crash"), 7: steps.halt(1)}
"""By a first try's number, modulo 12."""
_ROUNDS_TO_MEET_ALL = 5
_PATIENCE = 300
_MAX_TRIES = 100
# A retry may have to wait for the sum of these two times, when its earlier try's pod has vanished.
_KWARGS = {
    "reconnect_timeout": 45,
    "pod_template": {"spec": {"terminationGracePeriodSeconds": 15}},
    "failed_pod_ttl": 0,
}


class Soak:
    def __init__(
        self, site: Site, api: ApiProxy, links: list[LinkProxy], monitor: Monitor, seed: int
    ) -> None:
        self._site = site
        self._monitor = monitor
        self._tries: list[Try] = []
        self._faults = faults.Faults(site, api, links, monitor, self._tries, seed)
        kubeconfig = site.cluster.kubeconfig_for(site.namespace, WORKER_ACCOUNT, server=api.url)
        self._options = {"kubeconfig": kubeconfig, "relay_url": links[0].url, **_KWARGS}
        site.variables[tries.VARIABLE] = "value"

    def run(self, count: int, say: Callable[[str], object]) -> Result:
        """Run that many tries, and more while some kind of fault has not met a running task."""
        reported = 0
        # A try that never ends is counted.
        with contextlib.suppress(TimeoutError), ThreadPoolExecutor(1) as pool:
            chaos = pool.submit(self._faults.run)
            try:
                while not chaos.done() and (len(self._tries) < count or self._owes_a_fault()):
                    wait_for(self._has_room, "a task to end", _PATIENCE)
                    self._start_first()
                    if len(self._tries) >= reported + 25:
                        reported = len(self._tries)
                        say(f"{len(self._tries)} tries, and these faults: {dict(self._faults.caused)}")
            finally:
                self._faults.stop.set()
        chaos.result()
        with contextlib.suppress(TimeoutError):
            wait_for(self._all_have_ended, "the last tasks", _PATIENCE)
            wait_for(lambda: not self._leaked_pods(), "the pods to go", 150)
        return self._result(say)

    def _start_first(self) -> None:
        number = sum(attempt.task.ti.try_number == 1 for attempt in self._tries)
        options = {**self._options, "durable": number % 4 >= 2, "max_tries": _MAX_TRIES}
        if number % 3 == 0:
            options |= {"warm_pods": 1, "warm_idle_timeout": 10}
        crash = _CRASHES.get(number % 12)
        self._start(tries.script(self._monitor.port, crash), bool(crash), options)

    def _start_next(self, earlier: Try) -> None:
        earlier.followed = True
        ti = earlier.task.ti
        options = {**earlier.options, "task_id": ti.key.task_id, "try_number": ti.try_number + 1}
        if "clear" in earlier.faults:
            options["max_tries"] += ti.try_number  # Airflow raises it at a clear.
        if earlier.leaves_its_jvm:
            self._start(earlier.script, earlier.crashes, options, (*earlier.predecessors, earlier))
        else:
            self._start(tries.script(self._monitor.port, None), False, options)

    def _start(
        self, script: list[Step], crashes: bool, options: dict[str, Any], predecessors: tuple[Try, ...] = ()
    ) -> None:
        task = self._site.start(script, retries_left=True, **options)
        self._tries.append(Try(task, script, crashes, options=options, predecessors=predecessors))

    def _start_retries(self) -> bool:
        """At once, with or without room, since only an early retry can overlap the try before it."""
        earlier = [attempt for attempt in self._tries if attempt.needs_another]
        for attempt in earlier:
            self._start_next(attempt)
        return bool(earlier)

    def _has_room(self) -> bool:
        """A try that is stopping, or waits for one that is, costs no CPU and so takes no room."""
        self._start_retries()
        unfinished = [attempt.task for attempt in self._tries if not (attempt.task.done or attempt.faults)]
        return sum(task.ti.try_number == 1 or task.state == "running" for task in unfinished) < _AT_ONCE

    def _all_have_ended(self) -> bool:
        ended = all(attempt.task.done for attempt in self._tries)
        return not self._start_retries() and ended

    def _owes_a_fault(self) -> bool:
        return self._faults.rounds < _ROUNDS_TO_MEET_ALL and not all(self._met().values())

    def _met(self) -> dict[str, int]:
        """Crashes, retries and joins are the tasks' own doing."""
        finished = [
            attempt
            for attempt in self._tries
            if any(FINISHED in jvm.stages for jvm in self._monitor.jvms_of(attempt.task.ti.id))
        ]
        return {
            **{kind: self._faults.met[kind] for kind in faults.KINDS},
            "crash": sum(attempt.crashes and not attempt.faults for attempt in finished),
            "retry": sum(attempt.task.ti.try_number > 1 for attempt in finished),
            "join": sum(bool(self._left_to(attempt)) and attempt.joined for attempt in self._tries),
        }

    def _left_to(self, attempt: Try) -> list[Jvm]:
        return self._monitor.jvms_of(*attempt.ids[:-1])

    def _leaked_pods(self) -> dict[str, list[Try]]:
        """With the tries that have had each."""
        leaked = {}
        for pod in self._site.release.task_pods():
            holders = [attempt for attempt in self._tries if instance_id(pod) in attempt.ids]
            if not any(attempt.leaves_its_pod for attempt in holders):
                leaked[pod["metadata"]["name"]] = holders
        return leaked

    def _result(self, say: Callable[[str], object]) -> Result:
        leaked = self._leaked_pods()
        total = Counter(leaked_pods=len(leaked))
        for pod, holders in leaked.items():
            say(f"The pod {pod} is left.")
            for attempt in holders:
                task = attempt.task
                say(f"A try of it is {task.state} after {sorted(attempt.faults)}: {task.describe()}")
        for attempt in self._tries:
            task = attempt.task
            if found := counts.count(attempt, self._monitor.jvms_of(task.ti.id), self._left_to(attempt)):
                name = f"try {task.ti.try_number} of {task.ti.key.task_id}"
                say(
                    f"{dict(found)} in {name}, {task.state} after {sorted(attempt.faults)}: {task.describe()}"
                )
                total += found
        met = self._met()
        return {
            "tasks": len(self._tries),
            "succeeded": sum(attempt.task.state == "success" for attempt in self._tries),
            "durable_tasks": sum(attempt.durable for attempt in self._tries),
            "durable_joined": met["join"],
            **{name: total[name] for name in counts.COUNTS},
            "faults": dict(self._faults.caused),
            "met_running_tasks": met,
            "never_met": [kind for kind, times in met.items() if not times],
        }


def soak(
    cluster: Cluster, airflow: Supervised, bundle: Path, tasks: int, seed: int, say: Callable[[str], object]
) -> Result:
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        values = {"replicas": 2, **WITH_ARCHIVES, "workerGraceSeconds": faults.WORKER_GRACE}
        release = stack.enter_context(temporary_release(cluster, values))
        api = stack.enter_context(contextlib.closing(ApiProxy(cluster)))
        links = [stack.enter_context(contextlib.closing(LinkProxy(release.relay_address))) for _ in range(2)]
        monitor = stack.enter_context(contextlib.closing(Monitor()))
        operator.divert(release, api=api, sidecars=links[1])
        result = Soak(Site(release, airflow, bundle), api, links, monitor, seed).run(tasks, say)
    return {**result, "seed": seed, "seconds": round(time.monotonic() - began)}


def is_clean(result: Result) -> bool:
    return not any(result[name] for name in (*counts.COUNTS, "never_met"))
