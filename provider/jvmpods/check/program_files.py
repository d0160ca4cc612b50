"""Finds what a launch leaves for the pod to miss: the main class, and a command's own files."""

from __future__ import annotations

import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jvmpods_coordinator.airflow.unknowns import UNKNOWN
from jvmpods_coordinator.files.pod_files import PodFiles
from jvmpods_coordinator.jars.describe import IMAGE_PREFIX
from jvmpods_coordinator.jars.manifest import UNREADABLE
from jvmpods_coordinator.jars.neighbours import neighbours_of

_OF_THE_JDK = ("java.", "jdk.", "sun.", "com.sun.")
_ADDS_CLASSES = ("-javaagent:", "-Xbootclasspath", "--module-path", "--patch-module", "-p", "@")
_RELEASE_FOLDER = re.compile(r"^META-INF/versions/\d+/")


def lacks_class(name: str, classpath: Sequence[str], jvm_args: Sequence[str]) -> bool | None:
    """None if it may come from where only the pod can look."""
    member = f"{name.replace('.', '/')}.class"
    entries = [Path(entry) for entry in classpath if not entry.startswith(IMAGE_PREFIX)]
    named = [each.path for entry in entries if entry.is_file() for each in neighbours_of(entry)]
    if any(_has(entry, member) for entry in (*entries, *named)):
        return False
    hidden = len(entries) < len(classpath) or any(flag.startswith(_ADDS_CLASSES) for flag in jvm_args)
    return None if hidden or name == UNKNOWN or name.startswith(_OF_THE_JDK) else True


def _has(entry: Path, member: str) -> bool:
    if entry.is_dir():
        return (entry / member).is_file()
    try:
        with zipfile.ZipFile(entry) as jar:
            return any(_RELEASE_FOLDER.sub("", name) == member for name in jar.namelist())
    except UNREADABLE:
        return False


def command_faults(command: Sequence[str], files: PodFiles) -> Iterator[str]:
    """A folder that is sent hides the image's of that name, so all that it holds is known."""
    jars = [word for before, word in itertools.pairwise(command) if before == "-jar"]
    for word in (*command[:1], *jars):
        folder, inside, _ = word.removeprefix("./").partition("/")
        top, path = files.absolute(folder), files.absolute(word)
        if folder and inside and top and path and files.find(top) and not files.has(path):
            yield f"The command needs {word}, which is not among the `files` that are sent."
