"""Earlier releases, taken from this clone's history. Both called themselves 0.1.0, so commits name them."""

from __future__ import annotations

import subprocess
import unittest
from pathlib import Path

from devenv.tools import ROOT

FIRST = "c930877"
PREVIOUS = "e78455a"


def read(commit: str, path: str) -> str:
    _require(commit)
    return subprocess.check_output(["git", "show", f"{commit}:{path}"], cwd=ROOT, text=True)


def extract(commit: str, folder: Path) -> None:
    _require(commit)
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)


def _require(commit: str) -> None:
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode:
        raise unittest.SkipTest(f"Commit {commit} is not in this clone's history: run git fetch --unshallow")
