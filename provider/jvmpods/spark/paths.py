"""Which of a job's files the worker sends, and what `spark-submit` calls each in the pod."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from jvmpods.spark.arguments import LISTS, PATHS, entries
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.files.globs import matches, split_glob

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(/.*)", re.DOTALL)
_IN_SPARK_ITSELF = "spark-internal"
"""Spark's word for an application whose class is on the classpath already."""


class _Place(NamedTuple):
    in_pod: str
    on_worker: str | None = None


def place_paths(given: Mapping[str, Any], dag_folder: Path) -> tuple[dict[str, str], list[str]]:
    """Return the text of each argument that names files, and the entries for a job's `files`."""
    places = {name: list(_places(name, given[name], dag_folder)) for name in PATHS if given[name]}
    texts = {name: ",".join(place.in_pod for place in found) for name, found in places.items()}
    sent = (place.on_worker for found in places.values() for place in found)
    return texts, list(dict.fromkeys(filter(None, sent)))


def _places(name: str, given: Any, dag_folder: Path) -> Iterator[_Place]:
    for entry in entries(given) if name in LISTS else [given.strip()]:
        address = _SCHEME.fullmatch(entry)
        if address and address[1] == "local":
            yield _in_image(name, entry, address[2])
        elif (address and address[1] != "file") or entry == _IN_SPARK_ITSELF:
            yield _Place(entry)
        else:
            # After # comes the name by which executors know it.
            path = entry.partition("#")[0] if name in ("files", "archives") else entry
            path = unquote(re.sub("^file:/+", "/", path)) if address else path
            if not _exists(dag_folder, path):
                commas = " Spark splits paths at commas." if name in LISTS else ""
                raise LaunchError(
                    Reason.INVALID_CONFIG,
                    f"{path} of `{name}` is not on the worker. A relative path starts from {dag_folder}. For "
                    f"one in the image, write local:// before it.{commas}",
                )
            yield _Place(f"./{entry}" if entry.startswith("-") else entry, path)


def _exists(dag_folder: Path, path: str) -> bool:
    folder, pattern = split_glob(path)
    start = dag_folder / folder
    return os.path.exists(dag_folder / path) or bool(
        pattern and start.is_dir() and any(matches(str(start), pattern))
    )


def _in_image(name: str, entry: str, path: str) -> _Place:
    if name in ("keytab", "properties_file"):
        return _Place(f"/{path.lstrip('/')}")
    # With local:, Spark would leave the others out of the executors' working folder and Python path.
    return _Place(entry if name in ("application", "jars") else f"file:{path}")
