"""The rule for whether a JVM outlasts its worker, and the question to Airflow that feeds it."""

from types import SimpleNamespace

import pytest

from jvmpods_coordinator.airflow.try_state import ask_state
from jvmpods_coordinator.launch.lifetime import NO_ANSWER, is_wanted


@pytest.mark.parametrize("state", [None, "restarting", "success", "failed", "skipped", "removed"])
def test_nobody_comes_for_a_task_that_is_cleared_or_has_ended(state):
    assert not is_wanted(state, retry_joins=True, defers=True)


@pytest.mark.parametrize("state", [NO_ANSWER, "running", "deferred", "scheduled", "queued", "up_for_retry"])
def test_otherwise_a_retry_comes_or_a_resume_of_the_same_try(state):
    assert is_wanted(state, retry_joins=True)
    assert is_wanted(state, retry_joins=False, defers=True) == (state != "up_for_retry")
    assert not is_wanted(state, retry_joins=False)
    assert not is_wanted(state, retry_joins=True, refused=True)


@pytest.mark.parametrize(("index", "state"), [(None, "running"), (-1, "running"), (0, "failed"), (1, None)])
def test_the_answer_is_that_of_the_task_instance_itself(index, state):
    ti = SimpleNamespace(dag_id="d", run_id="r", task_id="t", map_index=index)
    assert ask_state(lambda **_: {"r": {"t": "running", "t_0": "failed"}}, ti) == state


def test_an_error_is_no_answer():
    def hang_up(**_):
        raise EOFError

    assert ask_state(hang_up, SimpleNamespace(dag_id="d", run_id="r", task_id="t", map_index=-1)) == NO_ANSWER
