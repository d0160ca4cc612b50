"""How often the operator looks at tasks that only wait."""

from jvmpods_operator.controllers.ticks import TICKS_PER_SECOND, Ticks
from jvmpods_operator.plan.status import TICK


def test_many_waiting_tasks_share_a_rate_and_get_their_tick_back_when_the_others_move_on():
    ticks, uids = Ticks(), [str(number) for number in range(15 * TICKS_PER_SECOND)]
    pauses = [ticks.pace(uid, TICK) for uid in uids]
    assert set(pauses[:TICKS_PER_SECOND]) == {TICK}
    assert ticks.pace(uids[0], TICK) == 15
    assert [ticks.pace(uid, wake_in) for uid, wake_in in zip(uids, (0, 0.25, 60), strict=False)] == [
        0,
        0.25,
        60,
    ]
    for uid in uids[1:]:
        assert ticks.pace(uid, None) is None
    assert ticks.pace(uids[0], TICK) == TICK
