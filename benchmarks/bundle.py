"""The JARs of a large bundle."""

from __future__ import annotations

import os
import zipfile
from pathlib import Path

JARS = 150
_SIZE = 200 * 2**20


def write_jars(folder: Path) -> int:
    """Write JARs that nobody has seen, and return their size.

    As in a real application, a few are large and most are small: the nth has 1/n of the largest's size.
    """
    folder.mkdir(exist_ok=True)
    ranks = range(1, JARS + 1)
    largest = _SIZE / sum(1 / rank for rank in ranks)
    for rank in ranks:
        with zipfile.ZipFile(folder / f"library-{rank}.jar", "w") as jar:
            jar.writestr(f"content-{rank}", os.urandom(int(largest / rank)))
    return sum(jar.stat().st_size for jar in folder.iterdir())
