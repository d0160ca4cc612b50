"""Works out where in the pod `files`, `file_contents` and `working_dir` lead, and packs the files."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from posixpath import basename, dirname, isabs, join, normpath
from typing import NamedTuple

from jvmpods_api.models import MAX_CONTENT_PATHS, MAX_TREES
from jvmpods_api.pod.paths import is_under, normalized
from jvmpods_api.pod.template import RESERVED_FOLDER, is_reserved_path, task_container
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.documents import reason_for
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.files.globs import matches, split_glob
from jvmpods_coordinator.files.listing import (
    MAX_COUNT,
    Member,
    changed,
    check_limits,
    children,
    for_pod,
    for_worker,
    invalid,
    shown,
    two_for_one,
)
from jvmpods_coordinator.files.pack import Packed, pack_members
from jvmpods_coordinator.files.pod_files import PodFiles
from jvmpods_link.protocol.constants import WORK_DIR


class _Source(NamedTuple):
    """Where the relative paths of `files` start on the worker, and what they may not leave."""

    folder: str
    inside: Path | None


def place_files(config: ResolvedConfig, working_dir: str | None, content_paths: Sequence[str]) -> PodFiles:
    """`working_dir` and `content_paths` are as the user gave them."""
    source, given = _source(config), config.settings.files
    own_folder = task_container(config.template).get("workingDir")
    if working_dir and isabs(working_dir):
        own_folder = _usable(working_dir, "`working_dir`")
    with config.origins.blaming("files"):
        pairs = _pairs(given, in_bundle_file=config.origins.confined_to("files") is not None)
        # Those that climb from the Dag's folder find the same folders above the working one.
        base = own_folder or _base(source, [] if isinstance(given, Mapping) else [path for _, path in pairs])
        members = _members(pairs, source, base, is_map=isinstance(given, Mapping))
    contents = [_in_pod(path, base, "`file_contents`") for path in content_paths]
    start = normpath(join(base, working_dir or "."))
    if working_dir and not isabs(working_dir):
        start = _in_pod(working_dir, base, "`working_dir`")
    in_work_dir = not own_folder and (
        bool(working_dir) or any(is_under(path, WORK_DIR) for path in (*members, *contents))
    )
    roots = [WORK_DIR] if in_work_dir else []
    if config.origins.confined_to("files") and given and not isinstance(given, Mapping):
        roots.append(bundle_file.FILES_DIR)
    with config.origins.blaming("files"):
        packed = _pack(members, roots, base)
    files = PodFiles(packed, contents, start if own_folder or in_work_dir else None)
    _check_contents(files, {path: entry for entry, path in pairs if not split_glob(entry)[1]}, base)
    if working_dir:
        _check_working_dir(files, working_dir, start)
    return files


def _source(config: ResolvedConfig) -> _Source:
    if root := config.origins.confined_to("files"):
        return _Source(real := os.path.realpath(root), Path(real))
    folder = os.path.realpath(config.dag_folder or config.bundle_root or ".")
    bundle = os.path.realpath(config.bundle_root or folder)
    # Airflow also finds Dags through a link to a folder elsewhere.
    return _Source(folder, Path(bundle if is_under(folder, bundle) else folder))


def _pairs(given: list[str] | dict[str, str], *, in_bundle_file: bool) -> list[tuple[str, str]]:
    """Each entry, with its path in the pod. That of a glob is the folder below which its matches go."""
    if isinstance(given, Mapping):
        return list(given.items())
    folder = bundle_file.FILES_DIR if in_bundle_file else ""
    return [(entry, normpath(join(folder, entry))) for entry in given]


def _base(source: _Source, paths: Iterable[str]) -> str:
    depth = max((path.split("/").count("..") for path in paths), default=0)
    return join(WORK_DIR, *for_pod(source.folder).split("/")[-depth:]) if depth else WORK_DIR


def _members(pairs: list[tuple[str, str]], source: _Source, base: str, *, is_map: bool) -> dict[str, Member]:
    """By their paths in the pod. Their names are left to `_pack`."""
    members: dict[str, Member] = {}
    for entry, destination in pairs:
        inside = None if isabs(entry) else source.inside
        for path, in_pod in _expand(entry, destination, source, base, is_map=is_map):
            earlier = members.setdefault(in_pod, Member("", path, inside))
            if earlier.path != path:
                raise two_for_one(in_pod, earlier.path, path)
    return members


def _expand(
    entry: str, destination: str, source: _Source, base: str, *, is_map: bool
) -> Iterator[tuple[str, str]]:
    """Yield the worker's paths that an entry stands for, each with its path in the pod."""
    path = normalized(join(source.folder, for_worker(entry)))
    if not (isabs(entry) or is_under(path, str(source.inside))):
        raise invalid(
            f"{entry} of `files` leads outside the bundle {source.inside}. Put it in the bundle, or give its "
            "absolute path."
        )
    start, pattern = ("", []) if os.path.lexists(path) else split_glob(normpath(for_worker(entry)))
    if pattern:
        path = normalized(join(source.folder, start))
        destination = destination if is_map else "/".join(destination.split("/")[: -len(pattern)])
        destination = destination or ("/" if isabs(entry) else ".")
    try:
        is_folder = stat.S_ISDIR(os.stat(path).st_mode)
        names = list(islice(matches(path, pattern), MAX_COUNT + 1)) if pattern else []
        if is_folder and not pattern and normpath(join(base, destination)) == base != WORK_DIR:
            # As a whole it would hide what the image has in the working folder.
            names, pattern = [child.name for child in children(path)], ["*"]
        elif pattern and not names:
            raise invalid(f"{entry} of `files` matches nothing in {path}. Correct it, or remove it.")
    except OSError as error:
        raise _missing(entry, source, error) from None
    if pattern:
        folder = _in_pod(destination, base, "`files`")
        for name in names:
            in_pod = join(folder, for_pod(name))
            yield join(path, name), in_pod if is_under(folder, WORK_DIR) else _usable(in_pod, "`files`")
        return
    if not is_folder and basename(destination) in ("", "."):
        destination = join(destination, for_pod(basename(path)))
    yield path, _in_pod(destination, base, "`files`")


def _missing(entry: str, source: _Source, error: OSError) -> LaunchError:
    if isinstance(error, FileNotFoundError) and not (isabs(entry) or os.path.lexists(source.folder)):
        return changed(source.folder)
    cure = "Check the path." if isabs(entry) else f"A relative path starts from {source.folder}."
    return LaunchError(reason_for(error), shown(f"Cannot read {entry} of `files`: {error.strerror}. {cure}"))


def _in_pod(path: str, base: str, what: str) -> str:
    absolute = normalized(join(base, path))
    if isabs(path) or not is_under(base, WORK_DIR):
        return _usable(absolute, what)
    if not is_under(absolute, WORK_DIR):
        raise invalid(f"{path} of {what} leads outside the pod's working folder. Give an absolute path.")
    return absolute


def _usable(path: str, what: str) -> str:
    """`build_pod` refuses the other paths of ours, but cannot tell a user's from ours in this folder."""
    if is_reserved_path(path := normalized(path)):
        raise invalid(f"{what} cannot use {path} in the pod: jvmpods owns {RESERVED_FOLDER}. Choose another.")
    return path


def _pack(members: Mapping[str, Member], roots: list[str], base: str) -> list[Packed]:
    """One tree for each path that is below no other."""
    groups: dict[str, list[Member]] = {root: [] for root in roots}
    for path in sorted(members):
        root = path
        while root not in groups and root != "/":
            root = dirname(root)
        root = path if root == "/" else root
        groups.setdefault(root, []).append(members[path]._replace(name=path[len(root) + 1 :]))
    if len(groups) > MAX_TREES:
        raise LaunchError(
            Reason.BUNDLE_TOO_LARGE,
            f"`files` go to {len(groups):,} separate paths in the pod, and the limit is {MAX_TREES}. Name "
            "their folder instead.",
        )
    packed, count, size = [], 0, 0
    for root, group in sorted(groups.items()):
        if shown(root) != root:
            raise invalid(f"{root} is not UTF-8, which a path in a pod's spec must be. Name its folder.")
        packed.append(tree := pack_members(group, root, [base[len(root) + 1 :]] if root == WORK_DIR else []))
        count += len(tree.entries) - 1
        size += sum(entry.size for entry in tree.entries.values())
        check_limits(count, size, root)
    return packed


def _check_contents(files: PodFiles, named: Mapping[str, str], base: str) -> None:
    """A text may replace a file that came in a folder, but not one that `files` names itself."""
    if (count := len(files.content_paths)) > MAX_CONTENT_PATHS:
        raise invalid(
            f"`file_contents` has {count:,} files, and the limit is {MAX_CONTENT_PATHS}. Use `files`."
        )
    taken = {normalized(join(base, path)): f"{entry} of `files`" for path, entry in named.items()}
    ours = "a text of `file_contents`"
    for path in files.content_paths:
        entry = files.find(path)
        if path in taken or (entry and entry.kind == stat.S_IFDIR):
            raise two_for_one(path, taken.get(path, "a folder"), ours)
        taken[path] = "another"
    for path in files.content_paths:
        for folder in map(str, Path(path).parents):
            entry = files.find(folder)
            if folder in files.content_paths or (entry and entry.kind == stat.S_IFREG):
                raise two_for_one(folder, "a file", f"the folder of {ours}")
    for each in files.packed:
        for path in files.content_paths:
            if path != each.tree.path and is_under(each.tree.path, path):
                raise two_for_one(path, "a folder of `files`", ours)


def _check_working_dir(files: PodFiles, given: str, path: str) -> None:
    entry = files.find(path)
    if path in files.content_paths or (entry and entry.kind == stat.S_IFREG):
        raise invalid(f"`working_dir` is {given}, which is a file. Name a folder.")
    if is_under(path, WORK_DIR) and not files.has(path):
        raise invalid(
            f"`working_dir` is {given}, but `files` bring no such folder. List it there, or give the "
            "absolute path of a folder in the image."
        )
