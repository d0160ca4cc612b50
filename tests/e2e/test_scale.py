from benchmarks import scale


def test_simulated_tasks_are_all_paired_at_once_and_none_is_lost(cluster):
    result = scale.measure(cluster, 40)
    assert (result["lost"], result["paired_at_once"]) == (0, 40)
