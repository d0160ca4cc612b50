"""When a pool's refill gives way to tasks that start cold."""

import pytest

from devenv.views import NOW, at, task
from jvmpods_operator.plan.burst import burst_start, delays_refill

BOOTING = task({"start": "Cold", "reason": "PodStarting"})
LOADING = task({"start": "Cold", "phase": "Ready", "reason": "JvmReady", "since": at(-0.5)})
RUNNING = task({"start": "Cold", "phase": "Running", "reason": "Running", "since": at(-2)})
DONE = task({"start": "Cold", "phase": "Succeeded", "reason": "Completed", "since": NOW})
WARM = task({"start": "Warm", "reason": "PodStarting"})
WITHOUT_A_STATUS = task({})


@pytest.mark.parametrize(
    ("tasks", "began", "delayed"),
    [
        ([BOOTING, LOADING], None, True),
        ([WITHOUT_A_STATUS, WITHOUT_A_STATUS], None, True),
        ([BOOTING, BOOTING], at(-4), True),
        ([BOOTING, BOOTING], at(-5), False),
        ([BOOTING, RUNNING, DONE, WARM], at(-1), False),
    ],
)
def test_only_for_several_and_not_for_long(tasks, began, delayed):
    assert delays_refill(burst_start(tasks, began, NOW), NOW) is delayed
