"""What the real controllers do with a durable task that no worker holds, in simulated time."""

import math
import uuid

import pytest

from jvmpods_operator.controllers import tasks
from tests.simulation import clock, faults
from tests.simulation import world as world_module
from tests.simulation.clock import monotonic
from tests.simulation.plot import PlottedWorld, play
from tests.simulation.pod import SimulatedPod
from tests.simulation.worker import SimulatedWorker
from tests.simulation.world import KEEP_RESULT

SEEDS = range(10)


class DurablePod(SimulatedPod):
    """Its sidecar needs only the relay, and none once its JVM has ended."""

    def keep_link(self):
        super().keep_link()
        if self.connected or self.exit_code == 0:
            self.paired_at = monotonic()

    def _report(self):
        hold = {"holder": 0, "detach_timeout": self.world.detach_timeout} if self.worker else {}
        return super()._report().model_copy(update=hold)

    def _run_kubelet(self):
        super()._run_kubelet()
        if self.exit_code is not None and not self._sidecar_ended and self.key in self.world.server.objects:
            states = {"sidecar": {"running": {}}, "task": {"terminated": {"exitCode": self.exit_code}}}
            status = {"containerStatuses": [{"name": name, "state": state} for name, state in states.items()]}
            if self.world.server.get(self.key)["status"]["containerStatuses"] != status["containerStatuses"]:
                self.world.server.patch(self.key, {"status": status})


class DetachedWorld(PlottedWorld):
    detach_timeout = 3600

    def launch(self, number, made=None, namespace="one"):
        """`made` is when Airflow made the try, for an id that tells."""
        spec = self._spec("a", number)
        ident = uuid.UUID(int=made * 1000 << 80 | 7 << 76 | 2 << 62) if made else f"id-{len(self.workers)}"
        instance = {**spec["instance"], "id": str(ident), "tryNumber": number}
        self.workers.append(SimulatedWorker(self, namespace, {**spec, "instance": instance, "durable": True}))
        self.workers[-1].duration = math.inf
        return self.workers[-1]

    async def detach(self, worker):
        assert await self.until(lambda: self.status(worker).get("holder") == 0, 60)
        worker.finish("killed", release=False)

    def status(self, worker):
        return self.server.objects.get(worker.key, {}).get("status", {})


@pytest.fixture(autouse=True)
def shrunk(monkeypatch):
    """The UIDs of the pods that were resized. tests/cluster/test_shrink.py has the request itself."""

    async def shrink(api, pod):
        uids.append(pod.uid)

    uids = []
    clock.inject(monkeypatch)
    monkeypatch.setattr(world_module, "SimulatedPod", DurablePod)
    monkeypatch.setattr(tasks, "shrink", shrink)
    return uids


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("made", [(None, None), (1, 2)], ids=["by creation", "by UUIDv7"])
def test_a_new_run_with_a_deleted_ones_id_replaces_its_jvm_and_never_runs_beside_it(made, seed):
    async def plot(world):
        await world.detach(old := world.launch(world.rng.randint(1, 3), made[0]))
        await world.until(lambda: False, world.rng.uniform(1, 20))
        new = world.launch(1, made[1])
        if seed % 2:
            world.gentle = True
            faults.restart_operator(world)
        # The worker's grace and the JVM's.
        assert await world.until(lambda: new.pod, 60), world.status(new)
        assert old.pod.exit_code is not None

    play(DetachedWorld, plot, seed)


def test_a_worker_that_airflow_gave_up_does_not_replace_a_later_try():
    async def plot(world):
        await world.detach(current := world.launch(1, made=2))
        late = world.launch(3, made=1)
        assert not await world.until(lambda: late.pod or current.pod.exit_code is not None, 100)

    play(DetachedWorld, plot, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_result_outlasts_detach_timeout_and_the_operator_in_a_shrunk_pod_and_then_goes(shrunk, seed):
    async def plot(world):
        world.detach_timeout = 20
        await world.detach(worker := world.launch(1))
        await world.until(lambda: False, 5)
        assert not shrunk
        worker.pod.kill_jvm(0)
        ended = monotonic()
        await world.until(lambda: False, 30)
        assert shrunk == [worker.pod.uid]
        faults.restart_operator(world)
        assert await world.until(lambda: world.status(worker).get("reason") != "OutputWaiting", 200)
        assert KEEP_RESULT <= monotonic() - ended <= KEEP_RESULT + 15
        assert await world.until(lambda: worker.pod.finished, 60)

    play(DetachedWorld, plot, seed)


def test_a_jvm_that_still_runs_is_stopped_at_detach_timeout():
    async def plot(world):
        world.detach_timeout = 20
        await world.detach(worker := world.launch(1))
        assert await world.until(lambda: world.status(worker)["reason"] == "Abandoned", 30)

    play(DetachedWorld, plot, 0)


def test_a_kept_result_does_not_hold_up_a_try_in_another_namespace():
    async def plot(world):
        await world.detach(old := world.launch(1))
        old.pod.kill_jvm(0)
        new = world.launch(2, namespace="two")
        assert await world.until(lambda: new.pod, 20), world.status(new)

    play(DetachedWorld, plot, 0)
