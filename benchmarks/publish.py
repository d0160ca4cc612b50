"""Generate the docs' figures and chart from the published result."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks import chart, pages
from benchmarks.result import Json, as_text
from benchmarks.soak import COUNTS
from devenv.tools import ROOT

PUBLISHED = ROOT / "benchmarks" / "published.json"
_OF_THE_SOAK = ("commit", "seed", "tasks", "jobs", "deferred", "durable_joined", *COUNTS, "never_met")


def to_publish(path: Path) -> Json:
    """Return a result without its samples, and with the soak.json beside it or else the published soak."""
    result, soak_file = json.loads(path.read_text()), path.with_name("soak.json")
    for part in result["parts"].values():
        part.pop("samples", None)
    soak = (
        json.loads(soak_file.read_text()) if soak_file.exists() else json.loads(PUBLISHED.read_text())["soak"]
    )
    return {**result, "soak": {name: soak[name] for name in _OF_THE_SOAK}}


def documents(result: Json) -> dict[Path, str]:
    """Return what each file should hold."""
    page, readme = ROOT / "docs" / "performance.md", ROOT / "README.md"
    return {
        PUBLISHED: as_text(result),
        page: _fill(page.read_text(), pages.performance(result)),
        readme: _fill(readme.read_text(), {"speed": pages.headline(result)}),
        ROOT / "docs" / "images" / "bench.svg": chart.svg(result),
    }


def _fill(text: str, blocks: Mapping[str, str]) -> str:
    for name, block in blocks.items():
        start, end = f"<!-- bench: {name} -->", "<!-- /bench -->"
        found = re.search(f"{start}((?!<!-- bench:).)*?{end}", text, re.DOTALL)
        if not found:
            raise ValueError(f"The page lacks the markers {start} and {end}")
        text = f"{text[: found.start()]}{start}\n\n{block}\n\n{end}{text[found.end() :]}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-docs RESULT=", description=__doc__)
    parser.add_argument("result", nargs="?", type=Path, default=PUBLISHED, help="a result to publish instead")
    path = parser.parse_args().result
    try:
        files = documents(to_publish(path))
    except (OSError, ValueError, KeyError, AttributeError) as error:
        parser.error(f"cannot publish {path}, which must be a result of `make bench`: {error!r}")
    for file, text in files.items():
        file.write_text(text)


if __name__ == "__main__":
    main()
