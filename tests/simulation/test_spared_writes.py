"""The writes that the real controllers put off, in simulated time and with no faults."""

import asyncio
from itertools import groupby

import pytest

from jvmpods_api.kube.errors import ApiError
from tests.simulation import clock, replica
from tests.simulation.api_server import FlakyApi, patched
from tests.simulation.worker import SimulatedWorker
from tests.simulation.world import World, simulate


@pytest.fixture
def play(monkeypatch):
    """Run a plot, and return the status of each version of one kind of object, with its time."""

    def run(plot, plural):
        versions = []

        def note(key, body, gone):
            if key[0] == plural and "status" in body:
                versions.append((clock.monotonic(), body["status"]))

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


async def submit(world, *, dial=True, pool=False, instance="a"):
    world._warm = pool
    world.workers.append(worker := SimulatedWorker(world, "one", world._spec(instance, 1)))
    await asyncio.sleep(0.01)
    if dial:
        worker.keep_link()
    return worker


@pytest.mark.parametrize(
    ("dial", "expected"), [(True, 0.9), (False, 0.05)], ids=["dialled", "no address yet"]
)
def test_the_first_status_of_a_slow_pod_comes_in_time(play, dial, expected):
    async def plot(world):
        await submit(world, dial=dial)
        await asyncio.sleep(1.5)

    ((written_at, status),) = play(plot, "jvmtasks")
    assert (status["reason"], status["podName"]) == ("PodStarting", "a-1-0")
    assert written_at == pytest.approx(expected, abs=0.01)


def test_the_worker_hears_of_its_pod_before_that(play, notices):
    async def plot(world):
        await submit(world)
        await asyncio.sleep(0.5)

    assert play(plot, "jvmtasks") == []
    assert {notice["status"]["reason"] for notice in notices} == {"PodStarting"}


@pytest.mark.parametrize(
    ("refused", "start"), [("create", "Cold"), ("patch", "Warm"), ("set_status", "Warm")]
)
def test_it_hears_of_an_operator_whose_writes_fail(play, notices, monkeypatch, refused, start):
    async def refuse(*_):
        raise ApiError(503, "unavailable")

    async def plot(world):
        if start == "Warm":
            await submit(world, pool=True)
            for _ in range(40):
                await asyncio.sleep(0.25)
                for pod in world.pods:
                    pod.step()
            world.workers[0].hang_up()
        notices.clear()
        monkeypatch.setattr(FlakyApi, refused, refuse)
        await submit(world, pool=start == "Warm", instance="b")
        await asyncio.sleep(2)

    play(plot, "jvmtasks")
    assert {(notice["status"]["phase"], notice["status"]["start"]) for notice in notices} == {
        ("Pending", start)
    }


def test_a_task_that_is_deleted_meanwhile_loses_its_pod_and_its_worker_is_told(play, notices):
    async def plot(world):
        worker = await submit(world)
        assert len(world.server.keys("pods")) == 1
        world.server.delete(worker.key)
        await asyncio.sleep(2)
        assert world.server.objects == {}

    assert play(plot, "jvmtasks") == []
    assert (notices[-1]["status"]["reason"], notices[-1]["final"]) == ("Cancelled", True)


def test_a_pod_that_is_lost_meanwhile_is_counted_at_once(play):
    async def plot(world):
        await submit(world)
        world.server.delete(world.pods[0].key)
        await asyncio.sleep(0.1)

    (_, status), *_ = play(plot, "jvmtasks")
    assert (status["reason"], status["podsLost"]) == ("PodReplaced", 1)


@pytest.mark.parametrize(("seconds", "counts"), [(0.9, [1]), (3, [1, 2, 1])])
def test_a_pool_writes_only_a_busy_count_that_lasts(play, seconds, counts):
    async def plot(world):
        await submit(world, pool=True)
        await asyncio.sleep(3)
        key, first = ("pods", "one", "second"), world.server.get(world.pods[0].key)
        world.server.create(key, patched(first, {"metadata": {"ownerReferences": None}}))
        await asyncio.sleep(seconds)
        world.server.delete(key)
        await asyncio.sleep(3)

    assert [busy for busy, _ in groupby(status["busy"] for _, status in play(plot, "jvmpools"))] == counts
