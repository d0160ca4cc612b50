"""Where each of a recipe's JARs is: for the JVM, for the sidecar that checks it, and on the worker."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from jvmpods_api.models import Jar, JarVolume, Json, PodRecipe
from jvmpods_api.pod.template import TemplateError, is_reserved_path
from jvmpods_link.protocol.constants import RUN_DIR, SENT_JARS_DIR, VOLUMES_DIR


class PlacedJar(NamedTuple):
    entry: str
    """On the classpath."""
    for_sidecar: Json | None


def sidecar_mount_path(index: int) -> str:
    """Never a path of the user's choice, which could hide files of the sidecar's image."""
    return f"{VOLUMES_DIR}/{index}"


def task_mount_path(index: int, volume: JarVolume) -> str:
    """The worker's own path where possible, so that `jvm_args` can name other files on the volume."""
    path = volume.worker_path
    usable = ":" not in path and path not in ("/", "/tmp") and not is_reserved_path(path)
    return path if usable else sidecar_mount_path(index)


def place_jars(recipe: PodRecipe) -> list[PlacedJar]:
    return [_place(position, jar, recipe.jar_volumes) for position, jar in enumerate(recipe.jars)]


def _place(position: int, jar: Jar, volumes: list[JarVolume]) -> PlacedJar:
    if jar.in_image:
        return PlacedJar(jar.path, None)
    if jar.path.startswith("/") or ".." in jar.path.split("/"):
        raise TemplateError(f"the path of a JAR must stay inside its folder: {jar.path}")
    checks: Json = {"fingerprint": jar.fingerprint}
    if jar.volume is None:
        entry = f"{SENT_JARS_DIR}/{jar.path}"
        checks |= {"path": entry, "sha256": jar.sha256, "workerPath": jar.path, "where": entry}
    elif jar.volume < len(volumes):
        volume = volumes[jar.volume]
        entry = posixpath.join(task_mount_path(jar.volume, volume), jar.path)
        checks |= {
            "path": f"{sidecar_mount_path(jar.volume)}/{jar.path}",
            "workerPath": posixpath.join(volume.worker_path, jar.path),
            "where": f"{posixpath.join('/', volume.sub_path or '', jar.path)} on {_describe(volume)}",
        }
    else:
        raise TemplateError(f"{jar.path} names volume {jar.volume}, but there are {len(volumes)}")
    if ":" not in entry:
        return PlacedJar(entry, checks)
    # A classpath cannot hold a colon, and has no way to escape one.
    link = f"{RUN_DIR}/links/{position}/{posixpath.basename(entry).replace(':', '_')}"
    return PlacedJar(link, {**checks, "alias": {"link": link, "target": entry}})


def _describe(volume: JarVolume) -> str:
    claim = volume.source.get("persistentVolumeClaim")
    if isinstance(claim, dict):
        return f"the claim {claim.get('claimName')}"
    return f"the {' '.join(volume.source)} volume"
