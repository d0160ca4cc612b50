"""Describes the JARs that Airflow resolved, so that a pod can get exactly those."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jvmpods_api.models import MAX_JARS, Jar, JarVolume, JobKind, digest
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.config.kwargs import JarVolumeKwargs
from jvmpods_link.fingerprint import fingerprint

if TYPE_CHECKING:
    from jvmpods_coordinator.files.pack import Packed

IMAGE_PREFIX = "image:"
FETCHED_PREFIX = "fetched:"
_QUICK_TO_HASH = 256 * 1024


class JavaCommand(NamedTuple):
    """What would have run on the worker. An entry of the classpath may have one of the two prefixes."""

    classpath: list[str]
    roots: list[Path]
    main_class: str
    schema_version: str | None
    env: dict[str, str]
    bundle: str | None = None
    job: JobKind | None = None
    keep_links: bool = False
    """For files that a manifest names, which the JVM looks for under those names."""
    working_dir: str | None = None
    """As the user gave it."""
    content_paths: tuple[str, ...] = ()
    """The keys of `file_contents`, as the user gave them."""
    expands_variables: bool = False
    spark_driver: bool = False
    sized_by_default: bool = True
    """Whether it gets our requests and heap where the user has chosen none."""


class Fetched(NamedTuple):
    """A JAR from an address. Nothing of the worker's own goes into its place in the pod."""

    sha256: str
    path: str
    name: str

    @property
    def entry(self) -> str:
        return FETCHED_PREFIX + ":".join(self)

    @classmethod
    def parse(cls, entry: str) -> Fetched:
        return cls(*entry.removeprefix(FETCHED_PREFIX).split(":"))


class Manifest(NamedTuple):
    main_class: str | None
    schema_version: str | None


class JarSet(NamedTuple):
    jars: list[Jar]
    volumes: list[JarVolume]
    to_send: dict[str, str]
    """The worker's path of each SHA-256."""
    packed: Sequence[Packed] = ()
    """What lies beside the JARs."""

    @property
    def sent_bytes(self) -> int:
        return sum(jar.size for jar in self.jars if jar.sent)


def describe_jars(command: JavaCommand, given: list[JarVolumeKwargs]) -> JarSet:
    if len(command.classpath) > MAX_JARS:
        message = f"The classpath has {len(command.classpath):,} JARs, and the limit is {MAX_JARS:,}."
        raise LaunchError(Reason.BUNDLE_TOO_LARGE, f"{message} Build a fat JAR, or split the bundle.")
    # Real paths throughout: git-sync swaps a symlink, and Airflow reaches some bundles through one.
    mounted = [Path(os.path.realpath(volume.worker_path)) for volume in given]
    roots = [Path(os.path.realpath(root)) for root in command.roots]
    jars, to_send = [], {}
    for position, entry in enumerate(command.classpath):
        if entry.startswith(IMAGE_PREFIX):
            jars.append(Jar(path=entry.removeprefix(IMAGE_PREFIX), fingerprint="", size=0, in_image=True))
            continue
        if entry.startswith(FETCHED_PREFIX):
            sha256, opened, name = Fetched.parse(entry)
            mark, size = fingerprint(opened), os.path.getsize(opened)
            jars.append(Jar(path=f"{sha256[:12]}/{name}", fingerprint=mark, size=size, sha256=sha256))
            to_send[sha256] = opened
            continue
        path = Path(entry if command.keep_links else os.path.realpath(entry))
        try:
            mark, found = fingerprint(str(path)), path.stat()
            if (index := _innermost(mounted, path)) is not None:
                name = str(path.relative_to(mounted[index]))
                jars.append(Jar(path=_utf8(name), fingerprint=mark, size=found.st_size, volume=index))
                continue
            sha256 = sha256_of(path, mark, found)
        except OSError as error:
            message = f"Cannot read {entry} on the worker: {error.strerror}. Check the bundle's files."
            raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None
        to_send[sha256] = str(path)
        name = _utf8(_sent_name(path, roots, position))
        jars.append(Jar(path=name, fingerprint=mark, size=found.st_size, sha256=sha256))
    return JarSet(jars, jar_volumes(given), to_send)


def jar_volumes(given: list[JarVolumeKwargs]) -> list[JarVolume]:
    return [
        JarVolume(
            source=volume.source or {"persistentVolumeClaim": {"claimName": volume.claim_name}},
            sub_path=volume.sub_path or None,
            worker_path=volume.worker_path,
        )
        for volume in given
    ]


def combined_fingerprint(jars: list[Jar]) -> str:
    return jars[0].fingerprint if len(jars) == 1 else digest([jar.fingerprint for jar in jars], length=24)


def _utf8(name: str) -> str:
    """By its bytes, since a worker without a locale may have decoded them otherwise."""
    try:
        return os.fsencode(name).decode()
    except UnicodeDecodeError:
        shown = os.fsencode(name).decode(errors="backslashreplace")
        message = f"The path of the JAR {shown} is not UTF-8, which Kubernetes and the JVM need. Rename it."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None


def _innermost(folders: list[Path], path: Path) -> int | None:
    holding = [index for index, folder in enumerate(folders) if path.is_relative_to(folder)]
    return max(holding, key=lambda index: len(folders[index].parts), default=None)


def _sent_name(path: Path, roots: list[Path], position: int) -> str:
    """Without the root, so that a new version of a bundle with the same JARs keeps its warm pods."""
    if len(roots) == 1 and path.is_relative_to(roots[0]):
        return str(path.relative_to(roots[0]))
    return f"_{position}/{path.name}"


def sha256_of(path: Path, mark: str, found: os.stat_result) -> str:
    worth_keeping = found.st_size > _QUICK_TO_HASH
    key = f"sha256-{digest(str(path), mark, found.st_ino, found.st_ctime_ns)}"
    if worth_keeping and (known := disk_cache.recall(key)):
        return known[0].decode()
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if worth_keeping:
        disk_cache.keep(key, sha256.encode())
    return sha256
