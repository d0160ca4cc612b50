"""Generate the docs' figures and chart from the published result."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks import chart, headline, tables
from benchmarks.result import Result
from devenv.tools import ROOT

PUBLISHED = ROOT / "benchmarks" / "published.json"


def documents(result: Result) -> dict[Path, str]:
    """Return what each file should hold."""
    page, readme = ROOT / "docs" / "performance.md", ROOT / "README.md"
    return {
        page: fill(page.read_text(), tables.blocks(result)),
        readme: fill(readme.read_text(), {"speed": headline.text(result)}),
        ROOT / "docs" / "images" / "bench.svg": chart.svg(result),
    }


def fill(text: str, blocks: Mapping[str, str]) -> str:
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
        raw = path.read_text()
        files = documents(json.loads(raw))
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot publish {path}, which must be a result of `make bench`: {error!r}")
    for file, text in {PUBLISHED: raw, **files}.items():
        file.write_text(text)


if __name__ == "__main__":
    main()
