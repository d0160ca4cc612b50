"""Remembers what Airflow made of a bundle's JARs, since it opens each of them anew for every task."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

import airflow.sdk

from jvmpods_api.models import digest
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.airflow.private_api import installed
from jvmpods_coordinator.jars.describe import JavaCommand


def remembered(
    build: Callable[[], JavaCommand], roots: list[Path], bundle: str | None, *choices: str
) -> JavaCommand:
    """`build` must depend only on Airflow, the JARs under `roots`, and `choices`."""
    try:
        files = [_identity(path) for path in (airflow.sdk.__file__, *installed.find_jars(roots))]
    except OSError:
        return build()  # A deploy is under way.
    key = f"command-{digest(files, choices)}"
    if kept := disk_cache.recall(key):
        classpath, main_class, schema_version = json.loads(kept[0])
        return JavaCommand(classpath, roots, main_class, schema_version, installed.runtime_env(), bundle)
    command = build()
    # Real paths, since Airflow may have put a link in the temporary folder on the classpath.
    classpath = list(map(os.path.realpath, command.classpath))
    disk_cache.keep(key, json.dumps([classpath, command.main_class, command.schema_version]).encode())
    return command


def _identity(path: str) -> tuple[object, ...]:
    found = os.stat(path)
    return path, os.path.realpath(path), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
