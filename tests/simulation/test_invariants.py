"""The invariants of docs/architecture.md, over seeded histories of the real controllers in simulated time."""

import pytest

from jvmpods_api.models import PodRecipe
from jvmpods_operator.controllers import pools, tasks
from jvmpods_operator.controllers.context import Context
from jvmpods_operator.plan import cleanup, status, task
from jvmpods_operator.relay.link_registry import LinkRegistry
from tests.simulation import clock
from tests.simulation.world import simulate

BATCH = 100


@pytest.fixture(autouse=True)
def simulated_clock(monkeypatch):
    clock.inject(monkeypatch)


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(BATCH, 2000, BATCH))]
)
def test_the_invariants_hold(first):
    tries = warm = 0
    for seed in range(first, first + BATCH):
        world = simulate(seed)
        assert not world.broken, f"seed {seed}, after {[fault.__name__ for fault in world.happened]}"
        started = [worker for worker in world.workers if worker.pod]
        tries += len(started)
        warm += sum(worker.pod.key[2].startswith("warm-") for worker in started)
    assert tries > BATCH
    assert warm > BATCH / 10


def same_namespace_only(self, found, original=tasks.TaskController._other_tries):
    return [other for other in original(self, found) if other.namespace == found.namespace]


def nothing(*_):
    return None


# The invariant that must then break, and what is taken out of the operator.
DEFECTS = {
    "key without SHA-256": ("other JARs", [(PodRecipe, "key", property(lambda recipe: "f" * 20))]),
    "fence in one namespace": ("two tries", [(tasks.TaskController, "_other_tries", same_namespace_only)]),
    "fence without a wait": (
        "two tries",
        [(status, "first_fence", lambda pod_state, recipe, now: now), (cleanup, "extended_fence", nothing)],
    ),
    "no fence for a deleted task": ("two tries", [(tasks.TaskController, "_orphaned_tries", lambda *_: [])]),
    "no ping": ("try lost", [(LinkRegistry, "ping", nothing)]),
    "no heartbeat": ("try lost", [(LinkRegistry, "_note_heartbeat", nothing)]),
    "orphans stay": ("outlives", [(pools, "_is_orphan", nothing)]),
    "no policy": ("past the policy", [(pools, "check_recipe", nothing), (Context, "check_pod", nothing)]),
    "used pods are replaced": ("runs twice", [(task._Planner, "_handed_over", nothing)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_is_caught(monkeypatch, defect):
    invariant, changes = DEFECTS[defect]
    for change in changes:
        monkeypatch.setattr(*change)
    assert any(words.startswith(invariant) for seed in range(1000) for words in simulate(seed).broken)
