"""One seeded history: Airflow's tries and some faults around the real operator, held to the invariants."""

from __future__ import annotations

import asyncio
import json
import random
from collections.abc import Callable

from structlog.testing import capture_logs

from devenv.jvm_tasks import manifest
from jvmpods_api import names
from jvmpods_api.models import Json
from jvmpods_api.policy.model import Policy
from jvmpods_operator.settings import Settings
from tests.simulation import faults
from tests.simulation.api_server import ApiServer, Key
from tests.simulation.clock import SimulatedLoop, monotonic
from tests.simulation.connection import End
from tests.simulation.pod import SimulatedPod
from tests.simulation.replica import Replica
from tests.simulation.worker import SimulatedWorker

NAMESPACES = ("one", "two")
KEEP_RESULT = 120
_SETTINGS = Settings(
    namespace="one",
    pod_name="operator",
    pod_ip="127.0.0.1",
    namespaces={name: Policy() for name in NAMESPACES},
    worker_grace_seconds=10,
    keep_result_seconds=KEEP_RESULT,
)
_TRIES = 3
_TIME_LIMIT = 600
_LINEAGE = "0"


def simulate(seed: int, kind: Callable[[int], World] | None = None) -> World:
    world = (kind or World)(seed)
    random.seed(seed)  # For the jitter of the operator's back-off.
    with capture_logs() as logs, asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        runner.get_loop().set_exception_handler(lambda _, context: world.broken.append(f"crash: {context}"))
        runner.run(world.run())
    world.broken += [f"crash: {entry}" for entry in logs if entry["log_level"] == "error"]
    return world


class World:
    replica: Replica

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.gentle = seed % 3 == 0
        self.server = ApiServer()
        self.pods: list[SimulatedPod] = []
        self.workers: list[SimulatedWorker] = []
        self.ends: dict[object, End] = {}
        self.happened: list[Callable[[World], None]] = []
        self.broken: list[str] = []
        """Each invariant that did not hold, by name."""
        self._loss = self.rng.choice([0, 0.03, 0.1])
        self._warm = self.rng.random() < 0.5
        self._grace = self.rng.choice([5, 30])

    async def run(self) -> None:
        self.server.watchers.append(self._changed)
        if self._warm:
            self._store_former_pool()
        self.start_operator()
        plot = asyncio.gather(self._cause_faults(), *map(self._schedule, "ab"[: self.rng.randint(1, 2)]))
        while not self.broken and (not plot.done() or self._leftovers()):
            if monotonic() > _TIME_LIMIT:
                self.broken.append(f"outlives its task: {self._leftovers()}")
            for actor in self.actors():
                if not getattr(actor, "finished", False):
                    actor.step()
            await asyncio.sleep(self.rng.uniform(0.1, 0.9))
        if plot.done():
            plot.result()
        else:
            plot.cancel()
            await asyncio.gather(plot, return_exceptions=True)
        self.replica.alive = False

    def actors(self) -> list:
        return [*self.pods, *self.workers]

    def start_operator(self) -> None:
        self.replica = Replica(self.server, _SETTINGS, self.rng, self._loss)

    def check_start(self, worker: SimulatedWorker, pod: SimulatedPod) -> None:
        """The real ends would refuse a second partner. The operator must never offer one."""
        if worker.pod or pod.worker:
            self.broken.append(f"runs twice: {worker.key} in {pod.key}")
        if pod.sha256 != worker.sha256:
            self.broken.append(f"other JARs: {worker.key} in {pod.key}")
        for other in self.pods:
            if other.runs_a_task and other.worker.instance == worker.instance and pod.exit_code is None:
                self.broken.append(f"two tries at once: {other.key} and {pod.key}")

    def _changed(self, key: Key, body: Json, gone: bool) -> None:
        uid, status = body["metadata"]["uid"], body.get("status", {})
        if key[0] == "pods" and not any(pod.uid == uid for pod in self.pods):
            self.pods.append(SimulatedPod(self, key, body))
            if "forbidden" in json.dumps(body["spec"]["volumes"]):
                self.broken.append(f"past the policy: {key}")
        if key[0] == "jvmtasks" and status:
            (worker,) = (worker for worker in self.workers if worker.uid == uid)
            if status["phase"] == "Succeeded" and not (worker.pod and worker.pod.exit_code == 0):
                self.broken.append(f"false success: {key}")
            if not (status.get("reason") and status.get("message")):
                self.broken.append(f"no reason: {key}")

    def _leftovers(self) -> list[Key]:
        """The pod of a dead node stays, marked as deleted, until someone removes the node."""
        running = [pod.key for pod in self.pods if not (pod.finished or pod.node_dead)]
        stored = [
            key for key, body in self.server.objects.items() if "deletionTimestamp" not in body["metadata"]
        ]
        return running + stored

    async def _schedule(self, instance: str) -> None:
        """As Airflow does: the next try comes when one has failed, or at once when it is cleared."""
        await asyncio.sleep(self.rng.uniform(0, 10))
        for number in range(1, _TRIES + 1):
            namespace = "one" if self.rng.random() < 0.7 else "two"
            worker = SimulatedWorker(self, namespace, self._spec(instance, number))
            self.workers.append(worker)
            began = monotonic()
            while not (worker.outcome or worker.cleared):
                await asyncio.sleep(0.5)
                if worker.pod and not self.gentle and monotonic() - began > 25:
                    worker.cleared = True
            if self.gentle and worker.outcome != "success":
                self.broken.append(f"try lost: {worker.key}: {worker.outcome}")
            if worker.outcome == "success":
                return

    async def _cause_faults(self) -> None:
        for _ in range(self.rng.randint(1, 6)):
            await asyncio.sleep(self.rng.uniform(0, self.rng.choice([1, 8])))
            fault = self.rng.choice(faults.GENTLE if self.gentle else faults.HARSH)
            fault(self)
            self.happened.append(fault)

    def _recipe(self, sha256: str) -> Json:
        recipe = manifest({"terminationGracePeriodSeconds": self._grace})["spec"]["pod"]
        jars = [{**recipe["jars"][0], "sha256": sha256}]
        return {**recipe, "jars": jars, "reconnectTimeoutSeconds": 30}

    def _spec(self, instance: str, number: int) -> Json:
        ids = {"id": f"{instance}-{number}", "key": instance, "dagId": "d", "taskId": "t", "runId": "r"}
        spec = manifest(purpose="Task", instance=ids, ttlSecondsAfterFinished=self.rng.choice([0, 5]))["spec"]
        pool_request = {"pods": 2, "idleTimeoutSeconds": 15, "maxAgeSeconds": 900, "lineage": _LINEAGE}
        recipe = self._recipe(self.rng.choice("aaab") * 64)
        return {**spec, "pod": recipe, "warm": pool_request if self._warm else None}

    def _store_former_pool(self) -> None:
        """Under a name that is not its recipe's key, as the first release left them."""
        recipe = self._recipe("a" * 64)
        name = names.pool_name("0" * 20)
        spec = {"replicas": 2, "idleTimeoutSeconds": 15, "lineage": _LINEAGE, "pod": recipe}
        self.server.create(("jvmpools", "one", name), {"spec": spec})
