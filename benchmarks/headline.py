"""The generated text of the README: the main figures, and every case in which a pod is slower."""

from __future__ import annotations

import textwrap

from benchmarks import targets
from benchmarks.result import Result
from benchmarks.tables import JVMS, TIMES

_STARTS = {
    "warm": "a warm start",
    "warm_fresh_worker": "a warm start in a fresh worker process",
    "cold": "a cold start",
    "cold_first": "a cold start with no class-data archive yet",
}
# By what runs on the worker: each case, with its key, the pod's figure and the local one.
_CASES = {
    "a JVM on the worker": {
        **{case: ("start_ms", name, "local") for name, case in _STARTS.items()},
        "six starts at once": ("start_ms", "burst", "burst_local"),
        "a whole empty task when warm": ("task_ms", "warm", "local_no_sleep"),
        "a whole empty task when cold": ("task_ms", "cold", "local_no_sleep"),
        "a call to Airflow": ("call_ms", "pod", "local"),
        "an XCom of 50 MiB": ("xcom_ms", "pod", "local"),
    },
    "one with a hand-made class-data archive": {
        case: ("start_ms", name, "local_archive") for name, case in _STARTS.items()
    },
    "`BashOperator`": {
        "a plain JAR when warm": ("job_ms", "warm", "bash"),
        "a plain JAR when cold": ("job_ms", "cold", "bash"),
    },
}
_WIDTH = 120


def text(result: Result) -> str:
    paragraphs = [_fill(" ".join(_main_figures(result)))]
    slower, unmeasured = [], False
    for local, cases in _CASES.items():
        ratios = {case: targets.ratio(result, *figures) for case, figures in cases.items()}
        unmeasured |= None in ratios.values()
        if named := [f"{case} ({ratio:.2f}{TIMES})" for case, ratio in ratios.items() if ratio and ratio > 1]:
            slower.append(f"Against {local}: {', '.join(named)}.")
    if {"sent", "cached"} <= (bundle := result.get("bundle_ms", {})).keys():
        slower.append(
            f"With 200 MiB of JARs to send, a new pod starts its JVM after {bundle['sent'] / 1000:.1f} s, or "
            f"{bundle['cached'] / 1000:.1f} s once the operator has them. A local JVM has them already."
        )
    if slower:
        paragraphs += [
            "A pod is still slower in these cases:",
            "\n".join(_fill(f"- {line}", "  ") for line in slower),
        ]
    caveats = [
        f"That is on {result['cores']} cores with {JVMS[result['sdk']]}, on a test cluster whose node starts "
        "containers faster than a kubelet.",
        *(["The run did not measure every case."] if unmeasured or "sent" not in bundle else []),
        "[Performance](docs/performance.md) has the method, the targets and every figure.",
    ]
    return "\n\n".join(filter(None, [*paragraphs, _fill(" ".join(caveats))]))


def _main_figures(result: Result) -> list[str]:
    sentences = {
        "A task's start takes {:.2f} times as long as a local JVM's when warm, and {:.2f} times when cold.": (
            "start_ms",
            "local",
        ),
        "An empty task takes {:.2f} of `KubernetesPodOperator`'s time when warm, and {:.2f} when cold.": (
            "task_ms",
            "pod_operator",
        ),
    }
    return [
        sentence.format(*ratios)
        for sentence, (key, other) in sentences.items()
        if all(ratios := [targets.ratio(result, key, name, other) for name in ("warm", "cold")])
    ]


def _fill(words: str, indent: str = "") -> str:
    return textwrap.fill(words, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)
