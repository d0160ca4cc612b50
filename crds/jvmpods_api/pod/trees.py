"""The volumes in which a recipe's Trees and `file_contents` appear. The sidecar's `Files` fills them.

A path lies in the emptyDir that covers it, if there is one, and otherwise gets a mount of its own.
"""

from __future__ import annotations

import json
from collections import Counter

from jvmpods_api import names
from jvmpods_api.models import Json, PodRecipe
from jvmpods_api.pod.command import shell_command
from jvmpods_api.pod.paths import is_under, normalized
from jvmpods_api.pod.template import (
    RESERVED_FOLDER,
    RESERVED_PREFIX,
    TemplateError,
    is_reserved_path,
    task_container,
)
from jvmpods_link.protocol.constants import RUN_DIR, SENT_JARS_DIR, WORK_DIR

_SENT = {"name": "jvmpods-sent", "mountPath": SENT_JARS_DIR, "readOnly": True}
# One level up, since the top of an emptyDir is root's, and the job should own its working folder.
_WORK = {"name": "jvmpods-work", "mountPath": RESERVED_FOLDER}
_SINGLE_FILES = {"name": "jvmpods-single-files", "mountPath": f"{RESERVED_FOLDER}/single-files"}
_CONTENTS_DIR = f"{RESERVED_FOLDER}/contents"
"""In the sidecar, which sees there the volume of each content path."""
_OUR_SCRATCH = ("jvmpods-tmp", "jvmpods-tree-")
"""Our other emptyDirs are not for the user's files."""
_KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
_PROJECTIONS = frozenset({"configMap", "downwardAPI", "projected", "secret"})
_LONGEST_NAME = 255
_LONGEST_SETTING = 72 * 1024
"""With the sidecar's other settings, it must fit the 128 KiB that Linux allows an argument."""


def tree_parts(recipe: PodRecipe, pod: Json, common: Json) -> Json:
    """`pod` has all other mounts of the task container, and `common` the sidecar's image and security."""
    if not (holders := _holders(recipe, pod)):
        return {}
    task = task_container(pod)
    present = task["volumeMounts"]
    added = list({mount["mountPath"]: mount for mount in holders.values() if mount not in present}.values())
    for_sidecar = [_sidecar_view(holders[path], index) for index, path in enumerate(recipe.content_paths)]
    if _SENT in added:
        for_sidecar.append({**_SENT, "readOnly": False})
    spec: Json = {
        "containers": [
            {"name": names.TASK_CONTAINER, "volumeMounts": added},
            {"name": names.SIDECAR_CONTAINER, "volumeMounts": for_sidecar},
        ],
        "volumes": [{"name": mount["name"], "emptyDir": {}} for mount in added],
    }
    if files := [mount["subPath"] for mount in added if "subPath" in mount]:
        spec["initContainers"] = [_file_maker(recipe, task, common, files)]
    return {"spec": spec}


def trees_for_sidecar(recipe: PodRecipe, pod: Json) -> Json:
    if not (holders := _holders(recipe, pod)):
        return {}
    trees = [
        {
            "path": tree.path,
            "sha256": tree.sha256,
            "isFile": tree.is_file,
            "mount": _path_of(holders[tree.path]),
            "readOnly": holders[tree.path] is _SENT,
        }
        for tree in recipe.trees
    ]
    contents = [
        {"path": path, "mount": _path_of(holders[path]), "sidecarMount": f"{_CONTENTS_DIR}/{index}"}
        for index, path in enumerate(recipe.content_paths)
    ]
    setting = {"trees": trees, "contents": contents}
    if len(json.dumps(setting)) > _LONGEST_SETTING:
        raise TemplateError(
            f"the paths of `files` and `file_contents` take more than {_LONGEST_SETTING // 1024} KiB to "
            "describe. Name a folder instead of each of its files"
        )
    return setting


def _holders(recipe: PodRecipe, pod: Json) -> dict[str, Json]:
    """The task container's mount in which each path lies."""
    if not (recipe.trees or recipe.content_paths):
        return {}
    folders = {tree.path for tree in recipe.trees if not tree.is_file}
    files = {*(tree.path for tree in recipe.trees if tree.is_file), *recipe.content_paths}
    _check_paths(recipe, folders, files)
    mounts = {_path_of(mount): mount for mount in task_container(pod)["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes") or []}
    holders: dict[str, Json] = {}
    # A folder sorts before all that is in it.
    for index, path in enumerate(sorted(folders | files)):
        if is_reserved_path(path):
            holders[path] = _WORK if is_under(path, WORK_DIR) else _SENT
            continue
        for inner in (other for other in mounts if other != path and is_under(other, path)):
            raise _refusal(path, f"the pod has a mount inside it, at {inner}. Move one of the two")
        outer = mounts.get(max((top for top in mounts if is_under(path, top)), key=len, default=""))
        if outer and _can_hold(outer, volumes.get(outer.get("name"), {}), path, is_file=path in files):
            holders[path] = outer
        elif path in files:
            holders[path] = {"name": _SINGLE_FILES["name"], "mountPath": path, "subPath": str(index)}
        else:
            holders[path] = mounts[path] = {"name": f"jvmpods-tree-{index}", "mountPath": path}
            volumes[mounts[path]["name"]] = {"emptyDir": {}}
    return holders


def _can_hold(mount: Json, volume: Json, path: str, *, is_file: bool) -> bool:
    """Whether `path` can be written into that mount. Raise if it cannot have a mount of its own either."""
    name, top = str(mount.get("name")), _path_of(mount)
    is_scratch = "emptyDir" in volume and not (mount.get("readOnly") or mount.get("subPathExpr"))
    if is_scratch and name.startswith(RESERVED_PREFIX) and not name.startswith(_OUR_SCRATCH):
        raise _refusal(path, f"jvmpods owns {top}. Choose another folder")
    if path == top and (is_file or not is_scratch):
        raise _refusal(path, "the pod already has a mount at that path. Move one of the two")
    if _PROJECTIONS & volume.keys():
        raise _refusal(path, f"it lies in the read-only volume at {top}. Move one of the two")
    return is_scratch


def _check_paths(recipe: PodRecipe, folders: set[str], files: set[str]) -> None:
    for path, count in Counter(recipe.content_paths).items():
        if count > 1:
            raise _refusal(path, "`file_contents` names it twice. Remove one")
    for path in sorted(folders | files):
        parts = path.split("/")[1:]
        if not path.startswith("/") or "\0" in path or (path != "/" and {"", ".", ".."} & {*parts}):
            raise _refusal(repr(path), "write an absolute path with no empty part, dots or NUL")
        if any(len(part.encode()) > _LONGEST_NAME for part in parts):
            raise _refusal(path, f"a name may have at most {_LONGEST_NAME} bytes")
        if path == "/" or any(is_under(path, folder) for folder in _KERNEL_FOLDERS):
            raise _refusal(path, "the container needs what is there. Choose another folder")
        allowed = [WORK_DIR] if path in recipe.content_paths else [WORK_DIR, SENT_JARS_DIR]
        if is_reserved_path(path) and not any(
            is_under(path, top) and (path != top or path not in files) for top in allowed
        ):
            raise _refusal(path, f"jvmpods owns {RESERVED_FOLDER}. Use a relative path, or another folder")
        needed = ["/".join(["", *parts[:depth]]) for depth in range(1, len(parts) + (path in folders))]
        for file in files.intersection(needed):
            raise _refusal(path, f"{file} is to be both a file and a folder. Move one of the two")


def _file_maker(recipe: PodRecipe, task: Json, common: Json, files: list[str]) -> Json:
    """A kubelet makes a missing subPath a folder. Only the task's own image knows who must own the files."""
    identity = {
        key: (task.get("securityContext") or {}).get(key)
        for key in ("runAsUser", "runAsGroup", "runAsNonRoot")
    }
    return {
        **common,
        "name": names.FILES_CONTAINER,
        "image": task["image"],
        "imagePullPolicy": task.get("imagePullPolicy"),
        "securityContext": {**common["securityContext"], **identity},
        "workingDir": _SINGLE_FILES["mountPath"],
        "command": [*shell_command(recipe), "-c", 'for file; do : >"$file"; done', "sh", *files],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [_SINGLE_FILES, {"name": "jvmpods-run", "mountPath": RUN_DIR, "readOnly": True}],
    }


def _sidecar_view(mount: Json, index: int) -> Json:
    view = {"name": mount["name"], "mountPath": f"{_CONTENTS_DIR}/{index}"}
    return {**view, "subPath": mount["subPath"]} if mount.get("subPath") else view


def _path_of(mount: Json) -> str:
    return normalized(mount["mountPath"])


def _refusal(path: str, why: str) -> TemplateError:
    return TemplateError(f"`files` and `file_contents` cannot use {path}: {why}")
