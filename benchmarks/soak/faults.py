"""The faults, in rounds. The seed fixes their order; which task each one meets depends on timing."""

from __future__ import annotations

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from benchmarks.soak import ordeals
from benchmarks.soak.monitor import Jvm, Monitor
from benchmarks.soak.observer import Observer
from benchmarks.soak.scheduler import Scheduler
from benchmarks.soak.tries import Try
from devenv.faults import operator
from devenv.faults.api_proxy import ApiProxy
from devenv.faults.link_proxy import LinkProxy
from devenv.node.controls import NodeError
from devenv.site import Site
from devenv.waiting import wait_for

KINDS = (
    "kill_operator",
    "leader_outage",
    "throttle",
    "cut",
    "kill_pod",
    "kill_worker",
    "kill_durable_worker",
    "clear",
    *ordeals.KINDS,
)
WORKER_GRACE = 15

Eligible = Callable[[Try], bool]

# An outage of the leader takes longer than all the other faults of a round, and a flood takes more CPU.
_RARE, _ROUNDS_PER_RARE = ("leader_outage", "flood"), 4
_ELIGIBLE: dict[str, Eligible] = {
    "kill_worker": lambda attempt: not (attempt.durable or attempt.task.done),
    "kill_durable_worker": lambda attempt: attempt.durable and not attempt.task.done,
}


class Faults:
    def __init__(
        self,
        site: Site,
        api: ApiProxy,
        links: list[LinkProxy],
        monitor: Monitor,
        observer: Observer,
        scheduler: Scheduler,
        seed: int,
    ) -> None:
        self.caused: Counter[str] = Counter()
        self.met: Counter[str] = Counter()
        """How often each kind struck while a task's code was running."""
        self.rounds = 0
        self.seeks_a_victim = False
        self.stop = threading.Event()
        self._site = site
        self._api = api
        self._links = links
        self._monitor = monitor
        self._observer = observer
        self._tries = scheduler.tries
        self._ordeals = ordeals.Ordeals(site.airflow.api, monitor, scheduler.jobs)
        self._order = random.Random(seed)
        self._random = random.Random(f"details {seed}")
        self._background = ThreadPoolExecutor(32)
        self._lasting: list[Future[None]] = []

    def run(self) -> None:
        on_all = {"kill_operator": self._kill_operator, "throttle": self._throttle, "cut": self._cut}
        on_one = {
            "kill_pod": self._kill_pod,
            "kill_worker": self._kill_worker,
            "kill_durable_worker": self._kill_worker,
            "clear": self._clear,
        }
        while True:
            kinds = [kind for kind in (*KINDS, *["cut"] * 3) if self._is_due(kind)]
            for kind in self._order.sample(kinds, len(kinds)):
                if self.stop.wait(self._order.uniform(0.5, 2)):
                    return
                with contextlib.suppress(NodeError):  # Its victim had just gone.
                    if kind in on_all:
                        self._strike_all(kind, on_all[kind])
                    elif kind in on_one:
                        self._strike_one(kind, on_one[kind])
                    elif kind in ordeals.KINDS:
                        self._begin_ordeal(kind)
                    else:
                        self._leader_outage()
            self.rounds += 1

    def close(self) -> None:
        """Wait for the faults that last."""
        self._background.shutdown()
        for fault in self._lasting:
            fault.result()

    def _is_due(self, kind: str) -> bool:
        return kind not in _RARE or self.rounds % _ROUNDS_PER_RARE == 0 or not self.met[kind]

    def _strike_all(self, kind: str, fault: Callable[[], object]) -> None:
        # Until a kind has met a running task, it waits for one.
        jvm = None if self.met[kind] else self._hold_one()
        try:
            running = any(found.try_id in self._targets() for found in self._monitor.running())
            fault()
            self._record(kind, running)
        finally:
            if jvm:
                self._monitor.release(jvm)

    def _strike_one(self, kind: str, fault: Callable[[Try], bool]) -> None:
        """Half of the victims are running. The others are in any phase, from launch to clean-up."""
        draw, eligible = self._random.random(), _ELIGIBLE.get(kind)
        jvm = self._hold_one(eligible) if self._random.random() < 0.5 or not self.met[kind] else None
        targets = self._targets(eligible)
        victims = [attempt for id_, attempt in targets.items() if jvm is None or jvm.try_id == id_]
        stays_held = False
        try:
            if victims:
                victim = victims[int(draw * len(victims))]
                running = any(found.try_id in victim.ids for found in self._monitor.running())
                if fault(victim):
                    self._record(kind, running)
                    # Then its JVM ends only if something stops it. One that needs no worker must go on.
                    stays_held = kind not in _ELIGIBLE or not (victim.durable or victim.kind == "deferrable")
        finally:
            if jvm and not stays_held:
                self._monitor.release(jvm)

    def _begin_ordeal(self, kind: str) -> None:
        """Each lasts for a while, during which the other faults go on."""
        # The loss of a worker tells most about a durable task.
        durable = not self.met[kind] or self._random.random() < 0.75

        def eligible(attempt: Try) -> bool:
            return (
                attempt.kind in ordeals.KINDS[kind]
                and not attempt.predecessors
                and attempt.durable >= durable
            )

        if not (jvm := self._hold_one(eligible)):
            return
        if victim := self._targets(eligible).get(jvm.try_id):
            victim.ordeals.add(kind)
            self._lasting.append(self._background.submit(self._carry_out, kind, victim, jvm))
        else:
            self._monitor.release(jvm)

    def _carry_out(self, kind: str, victim: Try, jvm: Jvm) -> None:
        try:
            self._record(kind, getattr(self._ordeals, kind)(victim, jvm))
        finally:
            # As after a kill, a JVM that has no right to outlive its worker stays held.
            if victim.durable or not victim.faults:
                self._monitor.release(jvm)

    def _leader_outage(self) -> None:
        """Alone, since a cut link or a killed replica would move the tasks to the new leader for it."""
        release = self._site.release
        wait_for(lambda: sum(map(operator.is_ready, release.operator_pods())) == 2, "both replicas", 120)
        if not (jvm := self._hold_one(lambda attempt: attempt.kind != "deferrable")):
            return
        leader = release.leader()
        self._api.cut_off(leader)
        try:
            self._record("leader_outage", jvm.alive)
            wait_for(lambda: release.leader() != leader, "the other replica to lead", 120)
            # Long enough for the new leader to give up on a worker that it does not hear from.
            time.sleep(WORKER_GRACE + 3)
        finally:
            self._api.restore(leader)
            self._monitor.release(jvm)

    def _targets(self, eligible: Eligible | None = None) -> dict[str, Try]:
        """Return the unfinished tries that nothing was aimed at, but let one crash go undisturbed."""
        spared = next((attempt for attempt in self._tries if attempt.crashes), None)
        return {
            id_: attempt
            for attempt in self._tries
            if not (attempt.done or attempt.faults or attempt.ordeals or attempt is spared)
            and (eligible is None or eligible(attempt))
            for id_ in attempt.ids
        }

    def _hold_one(self, eligible: Eligible | None = None) -> Jvm | None:
        jvm = None
        while not (jvm or self.stop.is_set()):
            jvm = self._monitor.hold_one(lambda: self._targets(eligible), timeout=1)
            self.seeks_a_victim = jvm is None
        return jvm

    def _record(self, kind: str, running: bool) -> None:
        self.caused[kind] += 1
        self.met[kind] += running

    def _kill_operator(self) -> None:
        self._observer.read_operator_log()
        operator.kill(self._site.release)

    def _throttle(self) -> None:
        status = self._random.choice([429, 500, 503])
        self._api.inject(".", times=self._random.randint(1, 8), status=status, retry_after=1)
        self._api.inject("^(POST|PATCH|DELETE)", drop_reply=True)

    def _cut(self) -> None:
        self._random.choice(self._links).cut()

    def _kill_pod(self, victim: Try) -> bool:
        site, how = self._site, self._random.choice(["task", "sidecar", "delete", "evict"])
        pods = [pod for attempt in (*victim.predecessors, victim) for pod in site.pods_of(attempt.task)]
        if not pods:
            return False
        victim.faults.add("kill_pod")
        name = pods[-1]["metadata"]["name"]
        if how == "delete":
            site.cluster.delete("Pod", name, site.namespace, grace=0)
        elif how == "evict":
            site.cluster.node.evict(site.namespace, name)
        else:
            site.cluster.node.kill(site.namespace, name, how)
        return True

    def _kill_worker(self, victim: Try) -> bool:
        victim.faults.add("kill_worker")
        worker = victim.task.worker
        # With all its processes, as when its machine fails, or the supervisor alone.
        (worker.close if victim.durable and self._random.random() < 0.5 else worker.kill)()
        return True

    def _clear(self, victim: Try) -> bool:
        victim.task.clear()
        victim.faults.add("clear")
        return True
