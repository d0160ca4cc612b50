"""`make soak`: real tasks while the operator, links, the API server, pods and workers fail at random."""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tests.support import probe
from tests.support.airflow.supervised import Supervised, Task
from tests.support.cluster import Cluster, start_cluster
from tests.support.faults import operator
from tests.support.faults.api_proxy import ApiProxy
from tests.support.faults.link_proxy import LinkProxy
from tests.support.node.controls import NodeError
from tests.support.probe import steps
from tests.support.release import WORKER_ACCOUNT, temporary_release
from tests.support.site import PRELOAD, Site
from tests.support.tools import ROOT
from tests.support.waiting import wait_for

COUNTS = ("ran_twice", "false_success", "bad_log_lines", "failed_by_us", "leaked_pods")
_AT_ONCE = 4
_BURSTS, _LINES = 20, 50
_EXPECTED = [f"{burst}.{line}" for burst in range(_BURSTS) for line in range(_LINES)]
_SCRIPT = [
    *(
        step
        for burst in range(_BURSTS)
        for step in (steps.numbered_lines(_LINES, prefix=f"{burst}."), steps.time_reads("soak", 5))
    ),
    steps.set_xcom("finished", True),
]


class _CountingReads(dict[str, str]):
    """A probe's first act is to read its script, so the reads of a script count the runs of its task."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.reads: Counter[str] = Counter()

    def __getitem__(self, key: str) -> str:
        self.reads[key] += 1
        return super().__getitem__(key)


class Soak:
    """The seed fixes the order of the faults. Which task each one meets depends on timing."""

    def __init__(self, site: Site, api: ApiProxy, links: list[LinkProxy], seed: int) -> None:
        self.faults: Counter[str] = Counter()
        self._site = site
        self._api = api
        self._links = links
        self._random = random.Random(seed)
        self._tasks: list[Task] = []
        self._victims: set[Task] = set()
        self._finished = threading.Event()
        self._variables = site.airflow.api.variables = _CountingReads({"soak": "value"})

    def run(self, count: int, say: Callable[[str], object]) -> dict[str, int]:
        site = self._site
        kubeconfig = site.cluster.kubeconfig_for(site.namespace, WORKER_ACCOUNT, server=self._api.url)
        options = {"kubeconfig": kubeconfig, "relay_url": self._links[0].url, "failed_pod_ttl": 0}
        chaos = threading.Thread(target=self._cause_faults)
        chaos.start()
        try:
            for number in range(count):
                wait_for(lambda: len(self._unfinished()) < _AT_ONCE, "a task to end", 400)
                warmth = {"warm_pods": 1, "warm_idle_timeout": 10} if number % 3 == 0 else {}
                self._tasks.append(site.start(_SCRIPT, **options, **warmth))
                if number % 25 == 24:
                    say(f"{number + 1} tasks, and these faults: {dict(self.faults)}")
            wait_for(lambda: not self._unfinished(), "the last tasks", 400)
        finally:
            self._finished.set()
            chaos.join()
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not site.release.task_pods(), "the pods to go", 150)
        return self._count(say)

    def _unfinished(self) -> list[Task]:
        return [task for task in self._tasks if not task.done]

    def _cause_faults(self) -> None:
        faults = [self._kill_operator, self._throttle, self._kill_pod, self._kill_worker, *[self._cut] * 4]
        while True:
            for fault in self._random.sample(faults, len(faults)):
                if self._finished.wait(self._random.uniform(0.5, 2.5)):
                    return
                with contextlib.suppress(NodeError):  # Its victim had just gone.
                    if fault():
                        self.faults[fault.__name__.lstrip("_")] += 1

    def _kill_operator(self) -> bool:
        operator.kill(self._site.release)
        return True

    def _throttle(self) -> bool:
        status = self._random.choice([429, 500, 503])
        self._api.inject(".", times=self._random.randint(1, 8), status=status, retry_after=1)
        self._api.inject("^(POST|PATCH|DELETE)", drop_reply=True)
        return True

    def _cut(self) -> bool:
        self._random.choice(self._links).cut()
        return True

    def _kill_pod(self) -> bool:
        site, how = self._site, self._random.choice(["task", "sidecar", "delete", "evict"])
        if (task := self._victim()) is None or not (pods := site.pods_of(task)):
            return False
        self._victims.add(task)
        name = pods[-1]["metadata"]["name"]
        if how == "delete":
            site.cluster.delete("Pod", name, site.namespace, grace=0)
        elif how == "evict":
            site.cluster.node.evict(site.namespace, name)
        else:
            site.cluster.node.kill(site.namespace, name, how)
        return True

    def _kill_worker(self) -> bool:
        if (task := self._victim()) is not None:
            self._victims.add(task)
            task.worker.kill()
        return task is not None

    def _victim(self) -> Task | None:
        draw, tasks = self._random.random(), self._unfinished()
        return tasks[int(draw * len(tasks))] if tasks else None

    def _count(self, say: Callable[[str], object]) -> dict[str, int]:
        counts = Counter(leaked_pods=len(self._site.release.task_pods()))
        for task in self._tasks:
            succeeded, lines = task.state == "success", task.events("task.stdout")
            if not succeeded and lines and _EXPECTED[len(lines) - 1].startswith(lines[-1]):
                lines[-1] = _EXPECTED[len(lines) - 1]  # A kill may cut the last line short.
            expected = _EXPECTED if succeeded else _EXPECTED[: len(lines)]
            found = Counter(
                ran_twice=self._variables.reads[f"script.probe.{task.ti.key.task_id}"] > 1,
                false_success=succeeded and not task.xcoms.get("finished"),
                bad_log_lines=abs(len(lines) - len(expected)) + sum(map(str.__ne__, lines, expected)),
                failed_by_us=not succeeded and task not in self._victims,
            )
            if +found:
                say(f"{dict(+found)}: {task.describe()}")
            counts += found
        succeeded = sum(task.state == "success" for task in self._tasks)
        return {"tasks": len(self._tasks), "succeeded": succeeded, **{name: counts[name] for name in COUNTS}}


def soak(
    cluster: Cluster, airflow: Supervised, bundle: Path, tasks: int, seed: int, say: Callable[[str], object]
) -> dict[str, object]:
    with contextlib.ExitStack() as stack:
        release = stack.enter_context(temporary_release(cluster, {"replicas": 2, "workerGraceSeconds": 15}))
        api = stack.enter_context(contextlib.closing(ApiProxy(cluster)))
        links = [stack.enter_context(contextlib.closing(LinkProxy(release.relay_address))) for _ in range(2)]
        operator.divert(release, api=api, sidecars=links[1])
        run = Soak(Site(release, airflow, bundle), api, links, seed)
        return {**run.run(tasks, say), "seed": seed, "faults": dict(run.faults)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        start_cluster() as cluster,
        Supervised(Path(folder, "airflow"), preload=PRELOAD) as airflow,
    ):
        bundle = probe.write_jar(Path(folder, "bundle", "probe.jar")).parent
        result = soak(
            cluster, airflow, bundle, options.tasks, options.seed, lambda text: print(text, flush=True)
        )
    (ROOT / "build" / "soak.json").write_text(json.dumps(result, indent=2) + "\n")
    for name, value in result.items():
        print(f"{name:<14} {value}")
    return 1 if any(result[name] for name in COUNTS) else 0


if __name__ == "__main__":
    sys.exit(main())
