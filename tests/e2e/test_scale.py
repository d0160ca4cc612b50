import pytest

from benchmarks import bundle, scale, throughput


def test_simulated_tasks_are_all_paired_at_once_and_none_is_lost(cluster):
    assert scale.measure(cluster, 40, jars=3)["paired_at_once"] == 40


@pytest.mark.slow
def test_the_relays_throughput_is_measured(cluster):
    assert min(throughput.measure(cluster, seconds=1).values()) > 0


@pytest.mark.slow
def test_each_way_of_a_large_bundle_is_measured(cluster, tmp_path):
    times = bundle.measure(cluster, tmp_path, 1)
    assert {key for key, (time,) in times.items() if time > 0} == {
        "copy",
        "floor",
        "sent",
        "cached",
        "volume",
    }
