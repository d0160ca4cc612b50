"""What a JVM on the worker would find beside its JARs."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from jvmpods_coordinator.jars.manifest import UNREADABLE, main_section

_QUARKUS = "io.quarkus.bootstrap.runner.QuarkusEntryPoint"
_QUARKUS_FOLDERS = ["app/", "lib/", "quarkus/"]
"""Its index, which no manifest names, lists the JARs in them."""
_NOT_THE_PROGRAMS = ("__pycache__", ".git")


class Neighbour(NamedTuple):
    path: Path
    """A file or a folder, under the name by which the JVM looks for it."""
    named_by: Path
    reference: str

    @property
    def absolute(self) -> bool:
        return self.reference.startswith("/")

    @property
    def top(self) -> Path:
        """The highest folder that the reference passes through: `../lib/a.jar` needs the name `lib`."""
        steps = os.path.normpath(self.reference).split("/").count("..")
        return Path(os.path.normpath(self.named_by.parent / ("../" * steps)))


def neighbours_of(jar: Path, known: Container[Path] = ()) -> list[Neighbour]:
    """As in `java`, an entry that does not exist is passed over, and a JAR that is named may name more."""
    found: dict[Path, Neighbour] = {}
    naming = [jar]
    for each in naming:
        for reference in _references(each):
            path = Path(os.path.normpath(each.parent / reference))
            if path != jar and path not in found and path not in known and os.path.exists(path):
                found[path] = Neighbour(path, each, reference)
                if path.is_file() and not found[path].absolute:
                    naming.append(path)
    return list(found.values())


def _references(jar: Path) -> list[str]:
    try:
        section = main_section(jar)
    except UNREADABLE:
        return []  # The JVM too passes over what is not a JAR.
    references = [unquote(entry.removeprefix("file:")) for entry in section.class_path]
    return references + _QUARKUS_FOLDERS if section.main_class == _QUARKUS else references


def is_jar(name: str) -> bool:
    return name.lower().endswith(".jar")


def files_under(folder: Path, wanted: Callable[[str], bool], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the readable files whose names are wanted, and the empty folders. Links are followed."""
    real = folder.resolve()
    if real in above or not os.access(folder, os.R_OK | os.X_OK):
        return
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if not entries:
        yield folder
    for entry in entries:
        # A mounted ConfigMap keeps a second copy under `..data`, and a third under the time of day.
        if entry.name in _NOT_THE_PROGRAMS or entry.name.startswith(".."):
            continue
        if os.path.isdir(entry):
            yield from files_under(folder / entry.name, wanted, (*above, real))
        elif wanted(entry.name) and os.path.isfile(entry) and os.access(entry, os.R_OK):
            yield folder / entry.name
