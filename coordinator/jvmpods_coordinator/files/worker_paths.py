"""Warns of paths that a program is given and that only the worker has. Many programs pass over those."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from jvmpods_api.models import PodRecipe
from jvmpods_api.pod.classpath import task_mount_path
from jvmpods_api.pod.template import task_container
from jvmpods_coordinator.files.pod_files import PodFiles

_MOST_PATHS = 2000
_MOST_WARNINGS = 10
_LONGEST_WORD = 16 * 1024
_IN_EVERY_IMAGE = (
    r"/(dev|proc|sys|run|var/run|opt/java|(usr/(local/)?)?(s?bin|lib|lib64|libexec)|usr/share)(/.*)?"
    r"|/etc/(ssl/certs|pki|alternatives|hosts|hostname|passwd|group|localtime|os-release|resolv\.conf)(/.*)?"
    r"|/(etc|home|mnt|opt|root|srv|tmp|usr|usr/local|var|var/lib|var/log|var/tmp)?"
)
_NAMES_A_PATH = r"(?i)(path|dir|directory|folder|location|file|filesystem|conf|config|home|root|cp|@)s?\W*$"
_ELSEWHERE = r"classpath\*?:[^,;\s]*|(?<!file:)(?<=\w:)//[^,;\s]*"


def warn_of_worker_paths(
    recipe: PodRecipe,
    files: PodFiles,
    words: Iterable[str],
    dag_folder: Path | None,
    warn: Callable[[str], object],
    subject: str,
) -> None:
    """`words` are as on a command line, so a property is `name=value`."""
    mounted = [
        *(mount["mountPath"] for mount in task_container(recipe.template).get("volumeMounts") or []),
        *(task_mount_path(index, volume) for index, volume in enumerate(recipe.jar_volumes)),
        *(jar.path.removesuffix("*") for jar in recipe.jars if jar.in_image),
    ]
    folders = tuple(f"{path.rstrip('/')}/" for path in mounted)

    def only_on_worker(path: str) -> bool:
        if os.path.isabs(path):
            if re.fullmatch(_IN_EVERY_IMAGE, path) or not _has_something(path):
                return False
        elif not (dag_folder and _has_something(os.path.join(dag_folder, path))):
            return False
        in_pod = files.absolute(path)
        return not (in_pod and (files.has(in_pod) or f"{in_pod}/".startswith(folders)))

    paths = dict.fromkeys(islice(_paths(words), _MOST_PATHS))
    for path in islice(filter(only_on_worker, paths), _MOST_WARNINGS):
        where = "on the worker" if os.path.isabs(path) else "beside the Dag's file"
        warn(
            f"{subject} names {path}, which is {where} but is not sent to the pod. Unless the image has it "
            "too, list it in `files`."
        )


def _paths(words: Iterable[str]) -> Iterator[str]:
    """A bare word such as `sales` counts only after a name such as `--input-dir` or `loader.path`."""
    before = ""
    for word in words:
        if len(word) <= _LONGEST_WORD:
            name, equals, value = word.partition("=")
            named = re.search(_NAMES_A_PATH, name if equals else before if before.startswith("-") else "")
            text = re.sub(_ELSEWHERE, "", word if "/" in name or not equals else value)
            # Once with spaces as part of a name, and once as in a line of a script.
            for found in (*re.finditer(r"[^=:,;@]+", text), *re.finditer(r"""[^=:,;@\s"']+""", text)):
                marked = text.endswith(("@", "file:", "filesystem:"), 0, found.start())
                path = os.path.normpath(re.sub(r"^/+", "/", re.sub(r"/[^/]*\*.*", "/", found[0])))
                if path.strip("./") and (named or marked or re.search(r"/|\.\w", found[0])):
                    yield path
        before = word


def _has_something(path: str) -> bool:
    """An empty folder is one for output."""
    try:
        if not os.path.isdir(path):
            return os.path.isfile(path)
        with os.scandir(path) as found:
            return any(found)
    except OSError:
        return False
