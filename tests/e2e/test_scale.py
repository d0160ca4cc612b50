from benchmarks.scale import operator_memory


def test_simulated_tasks_are_all_paired_at_once_and_the_charts_limit_holds_them(cluster):
    found = operator_memory(cluster, 40, jars=3)
    assert 0 < found["peak_mib"] < found["limit_mib"]
