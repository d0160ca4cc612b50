"""A pool must not run a start script that ignores its arguments: each of its pods would do the job."""

import pytest

from jvmpods_link.protocol.constants import Cause, Stage
from jvmpods_operator.objects import SidecarReport
from tests.simulation import clock, faults
from tests.simulation import world as world_module
from tests.simulation.clock import monotonic
from tests.simulation.plot import PlottedWorld, play
from tests.simulation.pod import SimulatedPod
from tests.simulation.worker import SimulatedWorker


class ScriptPod(SimulatedPod):
    def __init__(self, world, key, body):
        super().__init__(world, key, body)
        self._ignores = world.ignores

    def _report(self):
        if not self._ignores or monotonic() < self._ready_at:
            return super()._report()
        self.kill_jvm(0)
        return SidecarReport(stage=Stage.EXITED, code=0, cause=Cause.ARGUMENTS_IGNORED)


class ScriptWorld(PlottedWorld):
    ignores = True

    async def run_task(self):
        spec = self._spec(f"{len(self.workers)}", 1)
        warm = {"pods": 3, "idleTimeoutSeconds": 3600, "maxAgeSeconds": 900, "lineage": "0"}
        recipe = {**self._recipe("a" * 64), "entrypoint": ["/start.sh"]}
        self.workers.append(worker := SimulatedWorker(self, "one", {**spec, "pod": recipe, "warm": warm}))
        assert await self.until(lambda: worker.outcome, 60)
        return worker.outcome

    def pool_reason(self):
        return self.server.get(*self.server.keys("jvmpools"))["status"]["reason"]

    def pool_pods(self):
        return [pod for pod in self.pods if pod.key[2].startswith("warm-")]


@pytest.fixture(autouse=True)
def doubles(monkeypatch):
    clock.inject(monkeypatch)
    monkeypatch.setattr(world_module, "SimulatedPod", ScriptPod)


@pytest.mark.parametrize("seed", range(0, 30, 3))
def test_it_runs_only_for_its_task_and_the_pool_fills_once_it_is_mended(seed):
    async def plot(world):
        assert (await world.run_task()).startswith("ArgumentsIgnored: The start script in Pod")
        await world.until(lambda: False, 20)
        faults.restart_operator(world)
        await world.until(lambda: False, 400)
        assert (world.pool_reason(), world.pool_pods()) == ("ArgumentsIgnored", [])
        world.ignores = False
        assert await world.run_task() == "success"
        assert await world.until(lambda: world.pool_reason() == "PoolReady", 60)

    play(ScriptWorld, plot, seed)


def test_a_pool_is_not_refilled_once_its_script_has_gone_bad():
    async def plot(world):
        world.ignores = False
        await world.run_task()
        assert await world.until(lambda: world.pool_reason() == "PoolReady", 60)
        world.ignores = True
        world.server.delete(world.pool_pods()[-1].key)
        await world.until(lambda: False, 400)
        assert (world.pool_reason(), len(world.pool_pods())) == ("ArgumentsIgnored", 4)

    play(ScriptWorld, plot, 0)
