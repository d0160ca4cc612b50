"""The files that a pod will have from the worker, as the pod will see them."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jvmpods_coordinator.files.listing import Entry
    from jvmpods_coordinator.files.pack import Packed

_LONGEST_OPTIONS_FILE = 1024 * 1024


class PodFiles(NamedTuple):
    packed: Sequence[Packed] = ()
    content_paths: Sequence[str] = ()
    working_dir: str | None = None
    """Where the program starts, unless that is left to the image."""

    def absolute(self, path: str) -> str | None:
        joined = posixpath.join(self.working_dir or "", path)
        return posixpath.normpath(joined) if joined.startswith("/") else None

    def find(self, path: str) -> Entry | None:
        return next(filter(None, (each.find(path) for each in reversed(self.packed))), None)

    def has(self, path: str) -> bool:
        """Whether something is sent to that absolute path, or below it."""
        places = (*self.content_paths, *(each.tree.path for each in self.packed))
        return any(f"{place}/".startswith(f"{path}/") for place in places) or self.find(path) is not None

    def text(self, path: str) -> str | None:
        """Of a file of options, if the worker can tell what the JVM will read at that path."""
        absolute = self.absolute(path)
        entry = self.find(absolute) if absolute and absolute not in self.content_paths else None
        if entry is None or entry.size > _LONGEST_OPTIONS_FILE:
            return None
        try:
            with open(entry.source, encoding="utf-8", errors="replace") as file:
                return file.read()
        except OSError:
            return None
