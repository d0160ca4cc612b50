"""Spark drivers whose pods may be kept, under the faults of the other histories."""

import asyncio

import pytest

from jvmpods_api import names
from jvmpods_operator.controllers import executors
from jvmpods_operator.controllers.pod_writer import PodWriter
from jvmpods_operator.plan import task
from tests.simulation import clock, world
from tests.simulation.clock import monotonic
from tests.simulation.world import World, simulate

BATCH = 25
GRACE = 30


@pytest.fixture(autouse=True)
def spark_namespaces(monkeypatch):
    clock.inject(monkeypatch)
    allowed = {"spark": True, "service_accounts": ["*"]}
    policies = {name: world.Policy(**allowed) for name in world.NAMESPACES}
    settings = world._SETTINGS.model_copy(update={"namespace": "operator", "namespaces": policies})
    monkeypatch.setattr(world, "_SETTINGS", settings)


class Executor:
    """A double of an executor and its kubelet. It ends only when it is deleted, and then takes its time."""

    def __init__(self, server, driver, number, stop_seconds):
        self.key = "pods", driver.key[1], f"{driver.key[2]}-exec-{number}"
        self.instance = driver.worker.instance
        self._server, self._stop_seconds, self._ends_at = server, stop_seconds, None
        metadata = {
            "labels": {names.SPARK_LABEL: names.SPARK_EXECUTOR, names.INSTANCE_LABEL: self.instance},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "uid": driver.uid}],
        }
        spec = {"nodeName": "node", "terminationGracePeriodSeconds": GRACE}
        server.create(self.key, {"metadata": metadata, "spec": spec, "status": {"phase": "Running"}})

    @property
    def exists(self):
        return self.key in self._server.objects

    def run_out_of_memory(self):
        """Spark then deletes its pod at once."""
        killed = {"name": "executor", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}
        self._server.patch(self.key, {"status": {"phase": "Failed", "containerStatuses": [killed]}})
        self._server.delete(self.key)

    def step(self):
        if self.exists and "deletionTimestamp" in self._server.get(self.key)["metadata"]:
            self._ends_at = self._ends_at or monotonic() + self._stop_seconds
            if monotonic() >= self._ends_at:
                self._server.delete(self.key, force=True)


class SparkWorld(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.executors = []
        self._keep_pod = self.rng.choice([None, "Always", "OnFailure", "Never"])

    def actors(self):
        return [*super().actors(), *self.executors]

    def check_start(self, worker, pod):
        super().check_start(worker, pod)
        if any(each.exists and each.instance == worker.instance for each in self.executors):
            self.broken.append(f"executors of two tries: {pod.key}")
        pod.worker = worker
        for number in (1, 2):
            self.executors.append(Executor(self.server, pod, number, self.rng.choice([1, GRACE - 1])))

    def _changed(self, key, body, gone):
        if "-exec-" not in key[2]:
            super()._changed(key, body, gone)

    def _leftovers(self):
        """A pod may stay once it has stopped, and so may a JvmTask that has finished."""

        def has_ended(key):
            return self.server.objects.get(key, {}).get("status", {}).get("phase") in ("Succeeded", "Failed")

        return [key for key in super()._leftovers() if not has_ended(key)]

    def _recipe(self, sha256):
        return {**super()._recipe(sha256), "sparkDriver": True}

    def _spec(self, instance, number):
        kept = {"keepPod": self._keep_pod, "ttlSecondsAfterFinished": 3600}
        return {**super()._spec(instance, number), **kept}


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(BATCH, 300, BATCH))]
)
def test_no_executor_outlives_its_try_or_meets_the_next(first):
    created = 0
    for seed in range(first, first + BATCH):
        history = simulate(seed, SparkWorld)
        assert not history.broken, f"seed {seed}, after {[fault.__name__ for fault in history.happened]}"
        created += len(history.executors)
    assert created > 2 * BATCH


def test_each_loss_is_told_once_though_its_pod_has_gone():
    told = {}

    class TwoLosses(SparkWorld):
        async def run(self):
            self._loss = 0
            self.server.watchers += [self._changed, self._note]
            self.start_operator()
            self.workers.append(worker := world.SimulatedWorker(self, "one", self._spec("a", 1)))
            worker.duration = 1000
            for executor in (None, 0, 1, *[None] * 10):
                if executor is not None:
                    self.executors[executor].run_out_of_memory()
                for _ in range(20):
                    await asyncio.sleep(0.5)
                    for actor in self.actors():
                        actor.step()
            self.replica.alive = False

        def _note(self, key, body, gone):
            for problem in body.get("status", {}).get("executorProblems", []):
                told[problem["since"]] = problem

    assert not simulate(0, TwoLosses).broken
    assert [(each["reason"], each["executors"]) for each in told.values()] == [("OOMKilled", 1)] * 2
    assert all(f"exec-{number} " in each["message"] for number, each in enumerate(told.values(), 1))


async def no_halt(*_):
    pass


# What must then break, and what is taken out of the operator.
DEFECTS = {
    "left to the garbage collector": ("outlives", (executors, "executors_due_in", lambda *_: None)),
    "no fence": ("executors of two tries", (task, "earlier_executors", lambda *_: [])),
    "a kept pod is not halted": ("outlives", (PodWriter, "halt", no_halt)),
}


@pytest.mark.slow
@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_is_caught(monkeypatch, defect):
    invariant, change = DEFECTS[defect]
    monkeypatch.setattr(*change)
    histories = (simulate(seed, SparkWorld) for seed in range(300))
    assert any(words.startswith(invariant) for history in histories for words in history.broken)
