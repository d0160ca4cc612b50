"""Builds against Apache's Java SDK, for tests that are skipped where Maven cannot get it."""

from __future__ import annotations

import functools
from pathlib import Path

import pytest

from tests.support import maven
from tests.support.tools import ROOT

_unavailable: list[str] = []


@functools.cache
def built(project: Path) -> Path:
    """Return the project's `target` folder. After one miss, Maven is not asked again."""
    if not _unavailable:
        try:
            return maven.build(project)
        except maven.SdkUnavailable as error:
            _unavailable.append(str(error))
    pytest.skip(_unavailable[0])


def example_jar(name: str) -> Path:
    return built(ROOT / "examples" / name) / f"{name.replace('_', '-')}.jar"
