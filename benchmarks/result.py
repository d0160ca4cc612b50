"""A run's result: its samples, their medians, its failures, and what it ran on."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
import traceback
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from platform import machine, python_version
from typing import Any

from benchmarks.measure import summary
from devenv.tools import ROOT, java_home

Result = dict[str, Any]

START_FLOORS = {
    "cold_floor": ("bare_pod", "local_after_connecting"),
    "launch_floor": ("bare_launch", "local_archive_after_connecting"),
    "first_launch_floor": ("bare_first_launch", "class_list_after_connecting"),
}
"""Each is the sum of two medians: until a JVM has connected, and from there to the task's first line."""

_ABSOLUTE_PATH = re.compile(r"(?<![\w:/])/[\w.-]+(?:/[\w.-]+)*/")


class Recorder:
    """Collects a result, and keeps it in a file as it grows."""

    def __init__(self, path: Path, facts: Result) -> None:
        self.facts = facts
        """Whatever the result holds besides samples and failures."""
        self._path = path
        self._samples: dict[str, dict[str, list[float]]] = {}
        self._failures: list[dict[str, str]] = []

    def add(self, key: str, name: str, value: float, *, may_be_zero: bool = False) -> None:
        """`may_be_zero` is for a share of some whole, such as an idle process's of the CPU."""
        if not (math.isfinite(value) and (value > 0 or may_be_zero)):
            raise ValueError(f"{key} {name} was measured as {value}")
        self._samples.setdefault(key, {}).setdefault(name, []).append(round(value, 2))

    def fail(self, part: str, error: BaseException, contender: str = "") -> None:
        """The terminal gets the whole error. The result may be published, so it gets no folder's name."""
        traceback.print_exception(error)
        message = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        self._failures.append(
            {"part": part, "contender": contender, "error": _ABSOLUTE_PATH.sub("", message)}
        )

    def result(self) -> Result:
        spread = {
            key: {name: summary(values) for name, values in named.items()}
            for key, named in self._samples.items()
        }
        medians = {
            key: {name: found["median"] for name, found in named.items()} for key, named in spread.items()
        }
        start = medians.get("start_ms", {})
        for floor, parts in START_FLOORS.items():
            if set(parts) <= start.keys():
                start[floor] = round(sum(start[part] for part in parts), 1)
        return {
            **self.facts,
            "failures": self._failures,
            **medians,
            "spread": spread,
            "samples": self._samples,
        }

    def save(self) -> None:
        text = json.dumps(self.result(), indent=2)
        # A line for each list of samples, and not for each sample.
        text = re.sub(r"\[\n[-\d.,\s]+\]", lambda found: json.dumps(json.loads(found[0])), text)
        self._path.parent.mkdir(exist_ok=True)
        self._path.write_text(text + "\n")


def circumstances() -> Result:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    java = re.findall(r'^JAVA_VERSION="(.+)"', (java_home() / "release").read_text(), re.MULTILINE)[0]
    describe = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "commit": subprocess.run(describe, cwd=ROOT, capture_output=True, text=True).stdout.strip()
        or "unknown",
        "cpu": model[1] if model else machine(),
        "cores": os.cpu_count(),
        "versions": {"airflow": version("apache-airflow-core"), "java": java, "python": python_version()},
    }
