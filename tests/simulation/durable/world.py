"""One seeded history of a durable task, whose workers die, freeze, get TERM, defer, differ or never come."""

from __future__ import annotations

import asyncio
import math
import os
from collections import Counter
from collections.abc import Callable

from jvmpods_api.models import Json
from jvmpods_api.reasons import Reason
from jvmpods_coordinator.launch.lifetime import NO_ANSWER
from jvmpods_link.protocol.constants import SAVE_TIME
from tests.simulation import faults
from tests.simulation.api_server import Key
from tests.simulation.clock import monotonic
from tests.simulation.durable.airflow import DETACH_TIMEOUT, Job, StateStore
from tests.simulation.durable.pod import DurablePod
from tests.simulation.durable.worker import SUPERSEDED, Caller, DurableWorker, Line
from tests.simulation.world import World

_STOP_TIME = 60
"""Seconds to stop a JVM that is known to be unwanted, faults included. Well short of `DETACH_TIMEOUT`."""
_TIME_LIMIT = 900
_SIGNALS = {"shutdown": "running", "outage": NO_ANSWER, "given up": "up_for_retry", "mark": "failed"}
"""Why a worker gets TERM, and what Airflow then says of its task."""


class DurableWorld(World):
    def __init__(self, seed: int, folder: str) -> None:
        super().__init__(seed)
        self.gentle = True
        self.folder = folder
        self.sdk = self.rng.random() < 0.5
        self.store = StateStore()
        self.seen: Counter[str] = Counter()
        self.refused: list[DurablePod] = []
        """The pods whose result a worker has had, and its try has refused."""
        self._deserted = self.rng.random() < 0.1
        self.duration = math.inf if self._deserted and seed % 2 else self.rng.choice([3, 20, 45])
        self._begun: dict[Job, DurablePod] = {}

    async def run(self) -> None:
        self.server.watchers.append(self._changed)
        self.start_operator()
        plot = asyncio.gather(self._schedule_tries(), self._cause_faults())
        try:
            while not self.broken and (not plot.done() or self._leftovers()):
                if monotonic() > _TIME_LIMIT:
                    self.broken.append(f"never ends: {self._leftovers()}")
                for pod in (pod for pod in self.pods if not pod.finished):
                    pod.step()
                    if monotonic() > pod.stop_by:
                        self.broken.append(f"nobody will come: {pod.key} is still there")
                for worker in self.workers:
                    worker.step()
                await asyncio.sleep(self.rng.uniform(0.1, 0.9))
            if plot.done():
                plot.result()
        finally:
            plot.cancel()
            await asyncio.gather(plot, return_exceptions=True)
            self.replica.alive = False
            # A real sidecar leaves this to its exit.
            for pod in self.pods:
                if (file := pod.streams._outbox._file) is not None:
                    self.seen["output on the disk"] += 1
                    os.close(file)

    def later(self, delay: float, action: Callable[[], object]) -> None:
        asyncio.get_running_loop().call_later(delay, action)

    def check_holder(self, worker: DurableWorker, pod: DurablePod) -> None:
        """For each worker that a sidecar accepts."""
        if worker not in self.workers:
            self.broken.append(f"joining needs the same proof: {pod.key} accepted a stranger")
        elif pod in self.refused and worker not in pod.holders:
            self.broken.append(f"wanted or stopped: a try has joined {pod.key}, whose result was refused")
        elif pod.holders and worker.job != pod.holders[0].job:
            self.broken.append(f"a different job never joins: {worker.job} joined {pod.holders[0].job}")
        elif pod.holders and self.workers.index(worker) < self.workers.index(pod.holders[-1]):
            self.broken.append(f"one holder at a time: {pod.key} went back to an earlier worker")

    def check_beginning(self, pod: DurablePod) -> None:
        if self._begun.setdefault(pod.worker.job, pod) is not pod:
            self.broken.append(f"code begins once: it began again in {pod.key}")
        if any(other is not pod and other.exit_code is None for other in self._begun.values()):
            self.broken.append(f"two tries at once: {pod.key}")

    def _changed(self, key: Key, body: Json, gone: bool) -> None:
        if key[0] == "pods" and not any(pod.uid == body["metadata"]["uid"] for pod in self.pods):
            self.pods.append(DurablePod(self, key, body))
        if key[0] == "jvmtasks" and SUPERSEDED in body.get("status", {}).get("message", ""):
            self.broken.append(f"one holder at a time: a replaced worker has ended {key}")

    async def _schedule_tries(self) -> None:
        rng, job, number, resumed = self.rng, Job(), 1, False
        changes = rng.randint(1, 5)
        while True:
            worker = DurableWorker(self, job, number, resumed=resumed)
            self.workers.append(worker)
            changes -= 1
            worker.refuses = not self.sdk and changes >= 0 and rng.random() < 0.3
            await self._follow(worker, rng.uniform(0, rng.choice([4, 10, 20])) if changes >= 0 else math.inf)
            if not worker.outcome:
                await self._take_away(worker)
            if worker.outcome == "success":
                self._check_success(worker)
                return
            if worker.outcome == "refused":
                self.seen["refusal"] += 1
                del self._begun[job]
            if worker.marked:
                self._expect_stop(_STOP_TIME)
                return
            if self._deserted and changes <= 0:
                self.seen["no successor"] += 1
                self._expect_stop(DETACH_TIMEOUT + _STOP_TIME)
                # Even for a replaced pod: its successors' JvmTasks may have gone before it is detached.
                for pod in filter(self._still_held, self.pods):
                    pod.stop_by = monotonic() + DETACH_TIMEOUT + _STOP_TIME
                return
            await asyncio.sleep(rng.uniform(0, rng.choice([1, 1, 20])))
            resumed = worker.outcome == "deferred"
            number += not resumed
            if not resumed and rng.random() < 0.25:
                job = self._another(job)

    async def _follow(self, worker: DurableWorker, seconds: float) -> None:
        until = monotonic() + seconds
        while not worker.outcome and monotonic() < until:
            await asyncio.sleep(0.5)

    async def _take_away(self, worker: DurableWorker) -> None:
        way = self.rng.choice(["death", "freeze", "signal", *(() if self.sdk else ["deferral"])])
        self.seen[way] += 1
        if way == "deferral":
            worker.defers = True
            await self._follow(worker, math.inf)
        elif way == "signal" and worker.pod:
            why = self.rng.choice(list(_SIGNALS))
            self.seen[why] += 1
            worker.marked = why == "mark"
            worker.signal(_SIGNALS[why])
        elif way == "freeze" and worker.pod:
            # Airflow gives its try up. It comes back, and runs until its next heartbeat is refused.
            worker.replaced = True
            worker.frozen_until = worker.cut_until = monotonic() + self.rng.uniform(1, 10)
            worker.dies_at = worker.frozen_until + self.rng.uniform(0, 8)
        else:
            worker.kill()

    def _another(self, job: Job) -> Job:
        field = self.rng.choice(Job._fields)
        self.seen[f"other {field}"] += 1
        if field == "state_store":
            self.store = StateStore()
        self._expect_stop(_STOP_TIME)
        return job._replace(**{field: getattr(job, field) + 1})

    def _expect_stop(self, seconds: float) -> None:
        for pod in self.pods:
            pod.stop_by = min(pod.stop_by, monotonic() + seconds)

    def _still_held(self, pod: DurablePod) -> bool:
        statuses = (self.server.get(key).get("status", {}) for key in self.server.keys("jvmtasks"))
        held = (Reason.JVM_READY, Reason.RUNNING)
        return any(status.get("podUid") == pod.uid and status["reason"] in held for status in statuses)

    async def _cause_faults(self) -> None:
        for _ in range(self.rng.randint(0, 4)):
            await asyncio.sleep(self.rng.uniform(0, 15))
            fault = self.rng.choice([faults.restart_operator, cut_link, call_without_the_secret])
            fault(self)
            self.happened.append(fault)

    def _check_success(self, last: DurableWorker) -> None:
        pod = last.pod
        self.seen["joins"] += len(pod.holders) - 1
        self.seen["superseded"] += sum(worker.outcome == SUPERSEDED for worker in pod.holders)
        if (last.xcoms, last.result) != (pod.jvm.xcoms, b"" if self.sdk else b"result"):
            self.broken.append(f"wrong XComs: {last.xcoms} and {last.result} for {pod.jvm.xcoms}")
        logged = {line.text for worker in pod.holders for line in worker.lines}
        if wrong := logged ^ set(pod.jvm.lines):
            self.broken.append(f"no line is lost: missing or torn: {sorted(wrong)[:3]}")
        for before, worker in zip(pod.holders, pod.holders[1:], strict=False):
            texts = {line.text for line in worker.lines}
            repeated = [line for line in before.lines if line.text in texts]
            self.seen["repeated lines"] += len(repeated)
            if repeated and not any("may repeat" in words for words in worker.said):
                self.broken.append(f"repeated in silence: {repeated[0]}")
            if any(_known_to_be_saved(line, pod.acks[before]) for line in repeated):
                self.broken.append(f"repeated without need: {repeated[0]}")
        if any(len({line.text for line in worker.lines}) < len(worker.lines) for worker in pod.holders):
            self.broken.append("repeated in one worker's log")


def _known_to_be_saved(line: Line, acks: list[tuple[float, int]]) -> bool:
    times = [time for time, delivered in acks if delivered > line.record]
    return bool(times) and times[-1] - times[0] > SAVE_TIME + 0.01


def cut_link(world: DurableWorld) -> None:
    """Of either end, once the task is known to be durable."""
    for worker in world.workers[-1:]:
        if (
            worker.pod
            and world.server.objects.get(worker.key, {}).get("status", {}).get("holder") is not None
        ):
            end = world.rng.choice([worker, worker.pod])
            end.cut_until = max(end.cut_until, monotonic() + world.rng.uniform(0.5, 14))


def call_without_the_secret(world: DurableWorld) -> None:
    """With none, with what can be read in the JvmTask or in the state store, or with another JvmTask's."""
    worker = world.workers[-1]
    if (body := world.server.objects.get(worker.key)) and world.replica.alive:
        others = [other.secret for other in world.workers if other.uid != worker.uid]
        stored = world.store.get("jvmpods.task", {}).get("secret", "")
        readable = [
            stored,
            body["spec"]["secretHash"],
            body["metadata"]["annotations"]["jvmpods.dev/secret-share"],
        ]
        caller = Caller(world, worker.reference, world.rng.choice(["", *readable, *others]))
        caller.keep_link()
        world.seen["wrong secret"] += caller.dismissed
        world.later(0.01, caller.send)
        world.later(1, caller.hang_up)
