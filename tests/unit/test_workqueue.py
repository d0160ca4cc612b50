"""The work queue, on a fast-forwarded loop."""

import asyncio
import itertools
import time

import pytest
import structlog
from structlog.testing import capture_logs

from jvmpods_api.kube.errors import ApiError
from jvmpods_operator.controllers.workqueue import WorkQueue
from tests.unit.fast_forward import fast_forwarded


@pytest.fixture(autouse=True)
def _every_level():
    """An earlier test of this process may have set a level, as Airflow and the command line do."""
    before = structlog.get_config()
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(0), cache_logger_on_first_use=False
    )
    yield
    structlog.configure(**before)


class Passes:
    """Each pass takes a second, and ends with the next of `results`."""

    def __init__(self, *results):
        self.active = True
        self.started = []
        self.queue = WorkQueue(self._reconcile, lambda: self.active)
        self._results = iter(results)
        self._zero = time.monotonic()

    async def _reconcile(self, key):
        self.started.append((key, round(time.monotonic() - self._zero, 3)))
        await asyncio.sleep(1)
        if isinstance(result := next(self._results, None), Exception):
            raise result
        return result


@pytest.mark.parametrize(
    ("wakes", "results", "starts"),
    [
        pytest.param([0, 0, 0], [], [0], id="wakes before a pass make one"),
        pytest.param([0, 0.2, 0.4], [], [0, 1], id="wakes during a pass make one more, after it"),
        pytest.param([0], [5], [0, 6], id="a pass asks for the next"),
        pytest.param([0], [0], [0, 1], id="at once"),
        pytest.param([0, 3], [5], [0, 3], id="a wake replaces the timer"),
        pytest.param([0, 0.5], [5, 20], [0, 1, 22], id="the last pass sets the timer"),
    ],
)
@fast_forwarded
async def test_when_passes_start(wakes, results, starts):
    passes = Passes(*results)
    for at in wakes:
        asyncio.get_running_loop().call_later(at, passes.queue.wake, "key")
    await asyncio.sleep(60)
    assert [at for _, at in passes.started] == starts


@fast_forwarded
async def test_a_failing_key_backs_off_to_a_limit_and_holds_up_no_other():
    passes = Passes(*[ApiError(500, "down")] * 14)
    passes.queue.wake("bad")
    await asyncio.sleep(20)
    passes.queue.wake("good")
    await asyncio.sleep(120)
    starts = [at for key, at in passes.started if key == "bad"]
    pauses = [later - earlier - 1 for earlier, later in itertools.pairwise(starts)]
    assert ("good", 20) in passes.started
    assert pauses[0] < 0.1
    assert 3.7 < pauses[-1] <= max(pauses) < 5.01


@pytest.mark.parametrize(
    ("error", "level"),
    [(ApiError(409, "stale"), "debug"), (ApiError(500, "down"), "warning"), (KeyError(), "error")],
)
@fast_forwarded
async def test_a_failed_pass_is_logged_and_repeated(error, level):
    passes = Passes(error)
    with capture_logs() as records:
        passes.queue.wake("key")
        await asyncio.sleep(60)
    assert len(passes.started) == 2
    assert [(record["log_level"], record["key"]) for record in records] == [(level, "key")]


@pytest.mark.parametrize("result", [5, ApiError(500, "down")], ids=["timer", "repeat"])
@fast_forwarded
async def test_no_pass_starts_without_the_lease_and_a_wake_resumes_them(result):
    passes = Passes(result)
    passes.queue.wake("key")
    await asyncio.sleep(0.5)
    passes.active = False
    passes.queue.wake("other")
    await asyncio.sleep(29.5)
    passes.active = True
    passes.queue.wake("key")
    await asyncio.sleep(30)
    assert passes.started == [("key", 0), ("key", 30)]
