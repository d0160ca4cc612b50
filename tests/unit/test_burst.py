"""When a pool's refill gives way to tasks that start cold."""

import pytest

from devenv.views import NOW, at, task
from jvmpods_operator.plan.burst import burst_start, delays_refill

BOOTING = task({"start": "Cold"})
LOADING = task({"start": "Cold", "phase": "Ready", "since": at(-0.5)})
RUNNING = task({"start": "Cold", "phase": "Running", "since": at(-2)})
DONE = task({"start": "Cold", "phase": "Succeeded", "since": NOW})
WARM = task({"start": "Warm"})


@pytest.mark.parametrize(
    ("tasks", "began", "delayed"),
    [
        ([BOOTING, LOADING], None, True),
        ([BOOTING, BOOTING], at(-4), True),
        ([BOOTING, BOOTING], at(-5), False),
        ([BOOTING, RUNNING, DONE, WARM], at(-1), False),
    ],
)
def test_only_for_several_and_not_for_long(tasks, began, delayed):
    assert delays_refill(burst_start(tasks, began, NOW), NOW) is delayed
