"""The order of the real controllers' writes, and what earlier releases left, in simulated time."""

import asyncio

import pytest

from jvmpods_api import names
from jvmpods_api.kube.errors import ApiError
from tests.simulation import clock, replica
from tests.simulation.api_server import FlakyApi
from tests.simulation.worker import SimulatedWorker
from tests.simulation.world import World, simulate


@pytest.fixture
def play(monkeypatch):
    """Run a plot, and return the status of each version of one kind of object."""

    def run(plot, plural):
        versions = []

        def note(key, body, gone):
            if key[0] == plural and "status" in body:
                versions.append(body["status"])

        class Quiet(World):
            async def run(self):
                self.server.watchers += [self._changed, note]
                self.start_operator()
                await plot(self)
                self.replica.alive = False

        assert not simulate(0, Quiet).broken
        return versions

    clock.inject(monkeypatch)
    monkeypatch.setattr(FlakyApi, "_travel", lambda self: asyncio.sleep(0))
    monkeypatch.setattr(replica.Replica, "_watch", replica.Replica._take)
    return run


@pytest.fixture
def notices(monkeypatch):
    """The statuses that the relay sends to workers, which do nothing about them."""
    taken = []
    monkeypatch.setattr(
        SimulatedWorker, "noticed", lambda _, notice: taken.extend([notice] if "status" in notice else [])
    )
    return taken


async def submit(world, *, pool=False, instance="a"):
    world._warm = pool
    world.workers.append(worker := SimulatedWorker(world, "one", world._spec(instance, 1)))
    await asyncio.sleep(0.01)
    worker.keep_link()
    return worker


async def boot(world):
    for _ in range(40):
        await asyncio.sleep(0.25)
        for pod in world.pods:
            pod.step()


def pods_of(world, worker):
    pods = map(world.server.get, world.server.keys("pods"))
    return [pod for pod in pods if pod["metadata"]["labels"].get(names.TASK_LABEL) == worker.uid]


@pytest.mark.parametrize("start", ["Cold", "Warm"])
def test_a_task_gets_no_pod_until_its_status_names_one(play, notices, monkeypatch, start):
    async def refuse(*_):
        raise ApiError(503, "unavailable")

    async def plot(world):
        if start == "Warm":
            await submit(world, pool=True)
            await boot(world)
        with monkeypatch.context() as outage:
            outage.setattr(FlakyApi, "set_status", refuse)
            worker = await submit(world, pool=start == "Warm", instance="b")
            await asyncio.sleep(1)
            assert not pods_of(world, worker)
        await asyncio.sleep(3)
        status, (pod,) = world.server.get(worker.key)["status"], pods_of(world, worker)
        assert (status["start"], status["podName"]) == (start, pod["metadata"]["name"])

    play(plot, "jvmtasks")


def test_a_task_that_is_deleted_while_its_pod_starts_loses_it_and_its_worker_is_told(play, notices):
    async def plot(world):
        worker = await submit(world)
        assert len(world.server.keys("pods")) == 1
        world.server.delete(worker.key)
        await asyncio.sleep(2)
        assert world.server.objects == {}

    play(plot, "jvmtasks")
    assert (notices[-1]["status"]["reason"], notices[-1]["final"]) == ("Cancelled", True)


def test_a_task_that_an_earlier_release_gave_a_pod_but_no_status_gets_a_jvm(play, notices):
    async def plot(world):
        worker = await submit(world)
        world.replica.alive = False
        del world.server.objects[worker.key]["status"]
        world.start_operator()
        await asyncio.sleep(0.1)
        worker.connection = None
        worker.keep_link()
        await boot(world)

    assert play(plot, "jvmtasks")[-1]["phase"] == "Ready"


def test_a_pool_that_is_named_after_an_older_key_serves_its_recipe(play, notices):
    async def plot(world):
        world._store_former_pool()
        (pool,) = world.server.keys("jvmpools")
        recipe = world._recipe("a" * 64)
        world._recipe = lambda sha256: recipe
        await boot(world)
        await submit(world, pool=True)
        await asyncio.sleep(2)
        assert world.server.keys("jvmpools") == [pool]

    status = play(plot, "jvmtasks")[-1]
    assert (status["phase"], status["start"]) == ("Ready", "Warm")
