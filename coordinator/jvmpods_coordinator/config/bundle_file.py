"""jvmpods.yaml, in which a Dag's author sets the kwargs of the bundle's pods."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import MAX_FILE_SIZE, parse_map
from jvmpods_coordinator.config.origins import Layer

NAME = "jvmpods.yaml"
FILES_DIR = "/dag-bundle"
"""Where the pod has the bundle's list of `files`. The worker's own path changes with each version."""


def read(root: Path) -> Layer | None:
    """Check the whole file, so that a mistake does not wait for the one task that it concerns."""
    path = root / NAME
    if (text := _content(path, root)) is None:
        if os.path.lexists(misnamed := path.with_suffix(".yml")):
            raise LaunchError(Reason.INVALID_CONFIG, f"{misnamed} is not read. Rename it to {NAME}.")
        return None
    # Late, so that a bundle without the file does not pay for building its models.
    from jvmpods_coordinator.config.bundle_schema import validate_file

    document = parse_map(text, str(path), "the bundle's")
    layer = Layer(validate_file(path, document, text), NAME, root, text)
    for part in (layer, *map(layer.override, range(len(layer.overrides)))):
        _check_paths(part, root)
    return layer


def require_fetched(root: Path, dag_rel_path: str) -> None:
    """For a task that needs nothing else from its bundle. A folder that lacks the Dag is no copy of that."""
    dag_file = Path(dag_rel_path)
    # A Dag may be inside an archive.
    if not any(os.path.isfile(root / path) for path in (Path(NAME), dag_file, *dag_file.parents)):
        raise unreachable(f"{root} does not have the Dag's file {dag_rel_path}")


def unreachable(why: str) -> LaunchError:
    return LaunchError(
        Reason.JAR_UNAVAILABLE,
        f"Cannot tell what the Dag bundle's {NAME} sets, if it has one: {why.rstrip('.')}. "
        "If this lasts, mount or configure that bundle here as for Python tasks, even with `jars_root`.",
    )


def is_inside(path: str | Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def _content(path: Path, root: Path) -> bytes | None:
    """Return None only if the bundle is there, and has no such file."""
    try:
        try:
            os.lstat(path)
        except FileNotFoundError:
            os.stat(root)
            return None
        if not is_inside(path, root):
            message = f"{path} is a link to a file outside the bundle. Put the file itself there."
            raise LaunchError(Reason.INVALID_CONFIG, message)
        with open(path, "rb") as file:
            return file.read(MAX_FILE_SIZE + 1)
    except IsADirectoryError:
        raise LaunchError(Reason.INVALID_CONFIG, f"{path} is a folder. Make it a file.") from None
    except OSError as error:
        raise unreachable(f"{error.filename or path}: {error.strerror}") from None


def _check_paths(layer: Layer, root: Path) -> None:
    kwargs = layer.kwargs
    paths = {
        "files": list(kwargs.files),
        "classpath": kwargs.classpath,
        "pod_template": [kwargs.pod_template] if isinstance(kwargs.pod_template, str) else [],
    }
    for key, listed in paths.items():
        for index, path in enumerate(listed):
            if key == "classpath" and path.startswith("image:"):
                continue
            if posixpath.normpath(path).split("/")[0] in ("", "..") or not is_inside(root / path, root):
                hint = " For a path in the pod, put image: before it." if key == "classpath" else ""
                raise LaunchError(
                    Reason.INVALID_CONFIG,
                    f"{root}/{layer.where(key, index)}: {key}: {path} leads outside the bundle. Put the file "
                    f"in the bundle, and give its path from the bundle's root.{hint}",
                )
    try:
        _ = layer.templates
    except LaunchError as error:
        message = f"{root}/{layer.where('pod_template')}: {error.diagnosis.message}"
        raise LaunchError(error.diagnosis.reason, message) from None
