import pytest

from benchmarks.soak import COUNTS, soak


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_short_soak(cluster, tmp_path):
    result = soak(cluster, tmp_path, tasks=16, seed=1, say=print)
    assert {name: result[name] for name in COUNTS} == dict.fromkeys(COUNTS, 0)
    assert all(result[name] for name in ("succeeded", "jobs", "deferred"))
    assert (result["never_met"], result["never_searched"]) == ([], [])
