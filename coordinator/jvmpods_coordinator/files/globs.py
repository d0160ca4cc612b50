"""Globs as in a shell. Python's own pass over a folder that cannot be read, and get lost in link loops."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from jvmpods_coordinator.files.listing import children


def split_glob(path: str) -> tuple[str, list[str]]:
    """Return the folders before the first wildcard, and the remaining parts. A plain path has none."""
    parts = path.split("/")
    first = next((index for index, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    return "/".join(parts[:first]) or ("/" if path.startswith("/") else "."), parts[first:]


def matches(folder: str, pattern: list[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield paths from `folder`. `**` stands for any folders, and only a dot matches a name's first dot."""
    part, *rest = ["*"] if pattern == ["**"] else pattern
    if part == "**":
        if (real := os.path.realpath(folder)) in above:
            return
        yield from matches(folder, rest)
        part, rest, above = "*", pattern, (*above, real)
    for child in children(folder):
        if fnmatchcase(child.name, part) and (part.startswith(".") or not child.name.startswith(".")):
            if not rest:
                yield child.name
            elif child.is_dir():
                yield from (f"{child.name}/{path}" for path in matches(child.path, rest, above))
