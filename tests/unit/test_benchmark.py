"""The benchmark's verdict, its checks of a sample, and what it generates. Nothing here is timed."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from benchmarks import __main__ as bench
from benchmarks import chart, cpu, headline, publish, tables, targets
from benchmarks.call_turns import CALLS, give_turns
from benchmarks.contest import check_worker
from benchmarks.intervals import interval
from benchmarks.listeners import listening
from benchmarks.measure import peak_mib
from benchmarks.result import Recorder
from benchmarks.runner import Runner, Turn, check_start, in_rotation

FACTS = {
    "command": "make bench",
    "date": "2026-01-01",
    "commit": "abc",
    "cpu": "a CPU",
    "cores": 2,
    "versions": {"java": "21"},
    "sdk": "offline",
    "minutes": 1,
}
# Made up so that each target is just met.
STARTS = {
    "local": 400,
    "local_archive": 200,
    "warm": 100,
    "warm_fresh_worker": 200,
    "cold": 400,
    "cold_first": 500,
    "bare_pod": 150,
    "local_after_connecting": 250,
}


@pytest.fixture
def recorder(tmp_path):
    return Recorder(tmp_path / "bench.json", {**FACTS, "parts": ["start"]})


def with_starts(recorder, **changes):
    for name, millis in {**STARTS, **changes}.items():
        if millis is not None:
            recorder.add("start_ms", name, millis)
    return recorder.result()


def complaints(result):
    found = [f"{word} {what}" for word, what in targets.verdict(result) if word != "met"]
    assert targets.passed(result) == (not found)
    return found


def test_a_run_passes_on_the_targets_of_the_parts_that_it_ran(recorder):
    result = with_starts(recorder)
    assert len(targets.verdict(result)) == 4
    assert complaints(result) == []


def test_a_narrow_miss_fails_the_run_and_is_marked_on_the_page(recorder):
    result = with_starts(recorder, warm=101)
    assert complaints(result) == ["MISSED start_ms warm / local: 0.253, at most 0.25"]
    (row,) = (line for line in tables.blocks(result)["targets"].splitlines() if "Missed" in line)
    assert "`warm` / `local`" in row


def test_an_absent_figure_fails_its_target(recorder):
    result = with_starts(recorder, bare_pod=None)
    assert complaints(result) == ["FAILED start_ms cold_first / cold_floor: not measured"]
    assert "| `cold_first` / `cold_floor` | | | 1.25 | **Failed** |" in tables.blocks(result)["targets"]


def test_a_run_that_measured_nothing_fails_every_target_and_can_still_be_shown(recorder):
    recorder.facts["parts"] = list(bench.PARTS)
    result = recorder.result()
    assert len(complaints(result)) == len(targets.TARGETS)
    assert "did not measure every case" in headline.text(result)
    assert tables.blocks(result)["tasks"] == "This run did not measure it."
    assert " s</text>" not in chart.svg(result)


def test_an_interrupted_run_fails(recorder):
    del recorder.facts["minutes"]
    assert complaints(with_starts(recorder)) == ["FAILED The run was interrupted"]


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_an_impossible_sample_is_refused(recorder, value):
    with pytest.raises(ValueError, match="memory_mib sidecar was measured as"):
        recorder.add("memory_mib", "sidecar", value)


def test_the_memory_of_a_process_that_has_exited_is_an_error():
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        with pytest.raises(ProcessLookupError):
            peak_mib(child.pid)


def test_a_failed_part_is_written_without_its_folders_and_keeps_the_other_figures(
    recorder, tmp_path, monkeypatch
):
    def no_cluster():
        raise RuntimeError("/home/someone/logs/node.log has ended\nand says more")

    with_starts(recorder)
    monkeypatch.setattr(bench, "start_cluster", no_cluster)
    bench.run_stage((["failover"], None), recorder)
    written = json.loads((tmp_path / "bench.json").read_text())
    assert complaints(written) == ["FAILED failover: RuntimeError: node.log has ended"]
    assert written["samples"]["start_ms"]["warm"] == [100]
    assert "- failover: RuntimeError" in tables.blocks(written)["targets"]


def test_a_contender_that_keeps_failing_is_given_up_and_the_others_go_on(recorder):
    class EmptyRelease:
        def tasks(self):
            return []

    class Unhurried(Runner):
        def _settle(self):
            pass

    def take(contender):
        recorder.add("start_ms", contender, {"local": 1, "warm": 0}[contender])

    Unhurried(EmptyRelease(), None, recorder).take(
        [Turn("start", take, name, 5) for name in ("warm", "local")]
    )
    result = recorder.result()
    assert result["samples"] == {"start_ms": {"local": [1] * 5}}
    assert [failure["contender"] for failure in result["failures"]] == ["warm", "warm"]


def test_each_contender_gets_its_samples_and_none_is_always_first():
    turns = [Turn("start", print, name, count) for name, count in (("a", 4), ("b", 4), ("c", 2))]
    assert "".join(turn.contender for turn in in_rotation(turns)) == "abc" + "ba" + "cab" + "ba"


@pytest.mark.parametrize(
    ("fresh", "note", "message"),
    [
        (False, {"first_of_kind": True}, "had not run a task"),
        (True, {"first_of_worker": False}, "had run a task"),
        (True, {"first_of_worker": True, "imported": ["jvmpods_api"]}, "already imported jvmpods_api"),
    ],
)
def test_a_sample_from_the_wrong_kind_of_worker_fails(fresh, note, message):
    with pytest.raises(RuntimeError, match=message):
        check_worker(note, fresh=fresh)


def test_a_sample_of_the_wrong_kind_of_start_fails():
    cold = {"event": "Running in Pod a/b, after a cold start of 1 s"}
    with pytest.raises(RuntimeError, match="was not warm"):
        check_start(cold, "warm")
    with pytest.raises(RuntimeError, match="had no class-data archive"):
        check_start(cold, "cold", archive=True)
    with pytest.raises(RuntimeError, match="had a class-data archive"):
        check_start({**cold, "class_archive": True}, "cold", archive=False)
    check_start({**cold, "class_archive": False}, "cold", archive=False)


def test_cpu_time_is_read_between_two_moments():
    readings = [(10.0, {0: 0, 7: 0, 8: 5}), (11.0, {0: 2, 7: 1, 8: 5}), (12.0, {0: 4, 7: 1, 8: 6})]
    assert cpu.spent(readings, {7: "etcd", 8: "node"}, 10.5, 11.25) == {
        "etcd": 0.5,
        "node": 0.25,
        "rest": 0.75,
        "total": 1.5,
    }
    with pytest.raises(ValueError, match="not being recorded"):
        cpu.spent(readings, {}, 9, 11)


def test_a_run_says_how_much_cpu_time_was_stolen_from_it(recorder, monkeypatch):
    monkeypatch.setattr(cpu, "busy_and_stolen", lambda: (190, 60))
    recorder.facts["stolen_share"] = cpu.stolen_since((100, 50))
    assert "withheld 10% of" in tables.blocks(recorder.result())["run"]


def test_the_readme_names_the_slower_cases_and_no_others(recorder):
    for key, name, millis in [
        ("call_ms", "pod", 11),
        ("call_ms", "local", 10),
        ("job_ms", "cold", 9),
        ("job_ms", "bash", 10),
    ]:
        recorder.add(key, name, millis)
    text = " ".join(headline.text(with_starts(recorder)).replace(tables.TIMES, "x").split())
    assert text.split("slower in these cases: ")[1].split(" That is on")[0] == (
        "- Against a JVM on the worker: a cold start with no class-data archive yet (1.25x), "
        "a call to Airflow (1.10x). "
        "- Against one with a hand-made class-data archive: a cold start (2.00x), "
        "a cold start with no class-data archive yet (2.50x)."
    )


def test_the_bundles_floor_stands_beside_its_ratio(recorder):
    for name, millis in {"copy": 100, "floor": 300, "sent": 450}.items():
        recorder.add("bundle_ms", name, millis)
    assert tables.blocks(recorder.result())["bundle"].endswith(
        "`sent` / `copy` is 4.50, `floor` / `copy` is 3.00, `sent` / `floor` is 1.50."
    )


@pytest.mark.parametrize(("bare_launch", "ending"), [(250, "| 1.25 | | No |"), (270, "| 1.30 | | Yes |")])
def test_a_target_is_out_of_reach_only_if_its_floor_misses_it_and_is_missed_either_way(
    recorder, bare_launch, ending
):
    result = with_starts(
        recorder, cold_first=600, bare_first_launch=bare_launch, class_list_after_connecting=250
    )
    assert tables.blocks(result)["floors"].endswith(f"| 1.50 | 1.25 | `first_launch_floor` {ending}")
    assert complaints(result) == ["MISSED start_ms cold_first / cold_floor: 1.500, at most 1.25"]


def test_drift_that_a_round_shares_does_not_widen_an_interval(recorder):
    for speed in (1, 2, 3, 5, 8):
        result = with_starts(recorder, **{name: millis * speed for name, millis in STARTS.items()})
    assert interval(result, "start_ms", "cold_first", "cold_floor") == pytest.approx((1.25, 1.25))
    assert "| 1.25 | 1.25 to 1.25 | 1.25 | Met |" in tables.blocks(result)["targets"]


def test_an_interval_is_that_of_the_median_and_changes_no_verdict(recorder):
    # The median of these 101 lies between the 41st and the 61st in 95% of all draws.
    for millis in range(351, 452):
        result = with_starts(recorder, cold=millis)
    low, high = interval(result, "start_ms", "cold", "local")
    assert (low * 400, high * 400) == pytest.approx((391, 411), abs=1)
    assert complaints(result) == ["MISSED start_ms cold / local: 1.002, at most 1.0"]


def test_four_samples_give_no_interval(recorder):
    for _ in range(4):
        result = with_starts(recorder)
    assert interval(result, "start_ms", "cold", "local") is None


def test_a_floor_that_the_run_lacks_has_no_column(recorder):
    steps = tables.blocks(with_starts(recorder))["steps"].splitlines()
    assert steps[0].endswith("| No archive yet | The floor |")
    assert steps[-1].endswith("| 500 | 400 |")
    recorder.add("start_ms", "bare_launch", 200)
    recorder.add("start_ms", "local_archive_after_connecting", 110)
    assert tables.blocks(recorder.result())["steps"].endswith("| 500 | 400 | 310 |")


def test_the_charts_bars_are_in_proportion(recorder):
    picture = ElementTree.fromstring(chart.svg(with_starts(recorder)))
    widths = [int(bar.get("width")) for bar in picture.findall("{*}rect[@x]")]
    assert widths == [74, 148, 296, 370, 296, 148]


def test_only_the_text_between_the_markers_is_replaced():
    page = "a\n<!-- bench: x -->\nold\n<!-- /bench -->\nb\n<!-- bench: y -->\nkept\n<!-- /bench -->\n"
    assert publish.fill(page, {"x": r"\1 new"}) == page.replace("old", "\n\\1 new\n")
    with pytest.raises(ValueError, match="lacks the markers"):
        publish.fill(page.replace("<!-- /bench -->", "", 1), {"x": "new"})


def test_the_docs_show_the_published_result():
    for path, text in publish.documents(json.loads(publish.PUBLISHED.read_text())).items():
        assert path.read_text() == text, f"{path.name} is out of date: run `make bench-docs`"


def take_turns(listener, name, log, most=CALLS + 1):
    with socket.create_connection(listener.getsockname()) as benchmark:
        for _ in range(most):
            benchmark.sendall(b"\n")
            if not benchmark.recv(1):
                return
            log.append(name)


def test_each_caller_gets_one_turn_in_each_round_and_not_always_in_the_same_order():
    log = []
    with listening() as listener, ThreadPoolExecutor(3) as threads:
        for name in "abc":
            threads.submit(take_turns, listener, name, log)
        give_turns(listener, 3)
    rounds = ["".join(log[start : start + 3]) for start in range(0, len(log), 3)]
    assert ["".join(sorted(names)) for names in rounds] == ["abc"] * CALLS
    assert len(set(rounds)) > 1


def test_a_caller_that_ends_early_fails_the_sample():
    with listening() as listener, ThreadPoolExecutor(1) as threads:
        threads.submit(take_turns, listener, "a", [], most=3)
        with pytest.raises(RuntimeError, match="before it had made all its calls"):
            give_turns(listener, 1)
