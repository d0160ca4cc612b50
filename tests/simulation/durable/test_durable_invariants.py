"""The invariants of durable tasks, over seeded histories of the real sidecar streams and operator."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

from jvmpods_api import names
from jvmpods_coordinator.launch import durable as worker_side
from jvmpods_coordinator.launch import lifetime
from jvmpods_link.protocol.session import Session
from jvmpods_link.sidecar import recent_output
from jvmpods_link.sidecar.durable import DurableTask
from jvmpods_operator.plan import durable as operator_side
from jvmpods_operator.plan import task
from jvmpods_operator.relay import auth
from tests.simulation import clock
from tests.simulation.durable.airflow import Job
from tests.simulation.durable.world import DurableWorld
from tests.simulation.world import simulate

BATCH = 50
QUICK = 50
"""The first seed of the quick batch, which meets every situation."""
RARE = {"superseded", "refusal", "shutdown", "outage", "given up", "mark"}
SITUATIONS = {
    *("death", "freeze", "signal", "deferral", "no successor", "wrong secret"),
    *("joins", "repeated lines", "output on the disk", *RARE),
}


@pytest.fixture
def history(monkeypatch, tmp_path):
    clock.inject(monkeypatch)
    return partial(simulate, kind=partial(DurableWorld, folder=str(tmp_path)))


@pytest.mark.parametrize(
    "first", [pytest.param(n, marks=() if n == QUICK else pytest.mark.slow) for n in range(0, 1000, BATCH)]
)
def test_the_invariants_hold(history, first):
    seen = Counter()
    for seed in range(first, first + BATCH):
        world = history(seed)
        assert not world.broken, f"seed {seed}, after {[fault.__name__ for fault in world.happened]}"
        seen += world.seen
    assert seen.keys() >= SITUATIONS - (set() if first == QUICK else RARE)
    assert len([field for field in Job._fields if seen[f"other {field}"]]) >= 3


def nothing(*_, **__):
    return None


def forgets_the_beginning(self, *args, original=DurableTask.holder_changed, **named):
    original(self, *args, **named)
    self._begun = False


def ignores_a_deferral(self, unacknowledged, saved, original=DurableTask.holder_changed, **named):
    original(self, unacknowledged, None, **named)


def ignores_a_refusal(state, *, refused=False, original=lifetime.is_wanted, **facts):
    return original(state, **facts)


def follows_any_holder(self, hello, original=Session._greeted):
    if self.on_new_holder and hello.options["holder"] < self.holder:
        self._follow(hello, hello.options["holder"])
    original(self, hello)


# The invariant that must then break, and what is changed in the product.
DEFECTS = {
    "each holder's task is passed on": (
        "code begins once",
        DurableTask,
        "holder_changed",
        forgets_the_beginning,
    ),
    "no try joins": ("code begins once", worker_side, "join", nothing),
    "an earlier holder is accepted": ("one holder", Session, "_greeted", follows_any_holder),
    "any release counts": (
        "one holder",
        names,
        "release_counts",
        lambda notes, holder: names.RELEASED_ANNOTATION in notes,
    ),
    "output is forgotten at once": ("no line is lost", recent_output, "SAVE_TIME", 0),
    "output is never forgotten": ("repeated without need", recent_output, "SAVE_TIME", 1000),
    "a deferral counts as a death": (
        "repeated in silence",
        DurableTask,
        "holder_changed",
        ignores_a_deferral,
    ),
    "no detach timeout": ("nobody will come", task._Planner, "_grace", lambda *_: 10_000),
    "a fresh try stops nothing": ("nobody will come", operator_side, "replaced_by", nothing),
    "a signal counts as a clear": ("code begins once", lifetime, "is_wanted", nothing),
    "a mark counts as a shutdown": (
        "nobody will come",
        lifetime,
        "_UNFINISHED",
        (*lifetime._UNFINISHED, "failed"),
    ),
    "a refused result is kept": ("wanted or stopped", lifetime, "is_wanted", ignores_a_refusal),
    "only the cluster hears of a refusal": ("wanted or stopped", worker_side.Hold, "end", nothing),
    "any job joins": ("a different job", worker_side, "why_not_joinable", nothing),
    "any secret will do": ("joining needs", auth, "hmac", SimpleNamespace(compare_digest=lambda *_: True)),
}


@pytest.mark.slow
@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_is_caught(history, monkeypatch, defect):
    invariant, *change = DEFECTS[defect]
    monkeypatch.setattr(*change)
    assert any(words.startswith(invariant) for seed in range(300) for words in history(seed).broken)
