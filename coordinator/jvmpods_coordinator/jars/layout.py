"""Places a job's JARs and their neighbours in the pod, so that they lie to each other as on the worker."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jvmpods_api.models import MAX_JARS, JobKind
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.files.pod_files import PodFiles
from jvmpods_coordinator.jars.describe import (
    FETCHED_PREFIX,
    IMAGE_PREFIX,
    JarSet,
    JavaCommand,
    describe_jars,
)
from jvmpods_coordinator.jars.neighbours import Neighbour, files_under, is_jar, neighbours_of
from jvmpods_link.protocol.constants import SENT_JARS_DIR, WORK_DIR

if TYPE_CHECKING:
    from jvmpods_coordinator.files.pack import Packed


def lay_out(
    command: JavaCommand, config: ResolvedConfig, files: PodFiles, warn: Callable[[str], object]
) -> JarSet:
    """For a `jar` or a `classpath`. The trees that it adds are to be unpacked after those of `files`."""
    try:
        return _Layout(command, config, files, warn).jar_set()
    except OSError as error:
        message = f"Cannot read {error.filename} on the worker: {error.strerror}. Check the bundle's files."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message) from None


class _Layout:
    def __init__(
        self, command: JavaCommand, config: ResolvedConfig, files: PodFiles, warn: Callable[[str], object]
    ) -> None:
        self._command, self._config, self._files, self._warn = command, config, files, warn
        self._volumes = [Path(volume.worker_path).resolve() for volume in config.settings.jar_volumes]
        local = (entry for entry in command.classpath if not entry.startswith((IMAGE_PREFIX, FETCHED_PREFIX)))
        self._entries = list(map(Path, local))
        self._tops: list[Path] = []
        """Folders that the pod's folder of sent JARs must stand for, or hold."""
        self._linked: dict[Path, None] = {}
        """JARs that only manifests name, and that are sent or checked one by one."""
        self._beside: dict[Path, None] = {}
        """All else that goes with the sent JARs."""
        self._beside_files: dict[str, Path] = {}
        """What the JARs among `files` need and `files` lacks, by its name in the working folder."""

    def jar_set(self) -> JarSet:
        in_pod = {entry: at for entry, at in self._among_files() if self._can_stay(Path(entry), at)}
        others = dict.fromkeys(entry for entry in self._entries if str(entry) not in in_pod)
        folders = [entry for entry in others if entry.is_dir()]
        for entry in others:
            if entry in folders:
                self._tops.append(entry)
                self._beside |= dict.fromkeys(self._files_in(entry, with_jars=False))
            else:
                self._tops.append(entry.parent)
                self._add_neighbours(entry, others)
        root = Path(os.path.commonpath(self._tops or [Path("/")]))
        in_pod |= {str(folder): _folder_entry(folder, root) for folder in folders}
        classpath = [
            f"{IMAGE_PREFIX}{in_pod[entry]}" if entry in in_pod else entry
            for entry in self._command.classpath
        ]
        command = self._command._replace(classpath=[*classpath, *map(str, self._linked)], roots=[root])
        jars = describe_jars(command, self._config.settings.jar_volumes)
        sent = {entry for entry in others if entry not in folders and not self._on_volume(entry)}
        rest = (path for path in self._beside if path not in self._linked and path not in sent)
        trees = {SENT_JARS_DIR: {_name(path, root): path for path in rest}, WORK_DIR: self._beside_files}
        return jars._replace(packed=[_pack(members, at) for at, members in trees.items() if members])

    def _among_files(self) -> Iterable[tuple[str, Path]]:
        """Where `files` puts entries of the classpath."""
        wanted = set(map(str, self._entries))
        return {
            entry.source: Path(each.tree.path, name)
            for each in self._files.packed
            for name, entry in each.entries.items()
            if entry.source in wanted and not entry.target and ":" not in each.tree.path + name
        }.items()

    def _can_stay(self, entry: Path, at: Path) -> bool:
        """Whether its neighbours are there too, or can be added."""
        lacking, named = {}, [] if entry.is_dir() else neighbours_of(entry)
        for neighbour in filter(self._can_follow, named):
            there = Path(os.path.normpath(at.parent / os.path.relpath(neighbour.path, entry.parent)))
            if (found := self._files.find(str(there))) and found.source == os.path.realpath(neighbour.path):
                continue
            if not there.is_relative_to(WORK_DIR):
                return False
            for path in self._files_of(neighbour):
                if not self._files.find(str(target := there / path.relative_to(neighbour.path))):
                    lacking[_name(target, Path(WORK_DIR))] = path
        self._beside_files |= lacking
        self._warn_of(itertools.filterfalse(self._can_follow, named))
        return True

    def _add_neighbours(self, jar: Path, on_classpath: Mapping[Path, None]) -> None:
        mounted = self._on_volume(jar)
        for neighbour in neighbours_of(jar, on_classpath):
            if mounted and self._on_volume(neighbour.path):
                if neighbour.path.is_file() and not neighbour.absolute:
                    self._link(neighbour.path)
            elif mounted or not self._can_follow(neighbour):
                self._warn_of([neighbour])
            else:
                self._tops.append(neighbour.top)
                for path in self._files_of(neighbour):
                    self._beside[path] = None
                    if is_jar(path.name) and path.is_file() and not self._on_volume(path):
                        self._link(path)

    def _link(self, jar: Path) -> None:
        """With `-cp`, each JAR of a recipe is in java.class.path. With `-jar`, only the first is."""
        if self._command.job is JobKind.JAR and len(self._linked) + 1 < MAX_JARS and jar != self._entries[0]:
            self._linked[jar] = None

    def _can_follow(self, neighbour: Neighbour) -> bool:
        """A manifest that says `../..` must not take Airflow's own settings and logs to a pod."""
        home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow"))
        guarded = [home, *([self._config.bundle_root.resolve().parent] if self._config.bundle_root else [])]
        folder = neighbour.path.resolve()
        holds = folder.is_dir() and any(
            path.expanduser().resolve().is_relative_to(folder) for path in guarded
        )
        return not (neighbour.absolute or holds)

    def _warn_of(self, neighbours: Iterable[Neighbour]) -> None:
        for neighbour in neighbours:
            path = neighbour.path
            if not (neighbour.absolute and (self._files.has(str(path)) or self._on_volume(path))):
                self._warn(
                    f"The Class-Path of {neighbour.named_by.name} names {neighbour.reference}, which is not "
                    "sent to the pod. If the job needs what is there, put it in a folder beside the JAR, "
                    "or list an absolute path in `files`."
                )

    def _files_of(self, neighbour: Neighbour) -> list[Path]:
        if not neighbour.path.is_dir():
            return [neighbour.path] if neighbour.path.is_file() else []
        # `.` is in many manifests by habit, and the JVM takes no class from the other JARs that lie there.
        return self._files_in(neighbour.path, with_jars=not neighbour.named_by.is_relative_to(neighbour.path))

    def _files_in(self, folder: Path, *, with_jars: bool) -> list[Path]:
        """Without the Dags, since an edit of any would cost the job its warm pods and its join."""
        from jvmpods_coordinator.files.listing import MAX_COUNT

        dags = self._config.dag_folder
        has_dags = dags is not None and dags.resolve().is_relative_to(folder)

        def wanted(name: str) -> bool:
            return with_jars if is_jar(name) else not (has_dags and name.endswith(".py"))

        found = list(itertools.islice(files_under(folder, wanted), MAX_COUNT + 1))
        if len(found) > MAX_COUNT:
            raise LaunchError(
                Reason.BUNDLE_TOO_LARGE,
                f"The folder {folder} is on the classpath, and has more than {MAX_COUNT:,} files. Pack them "
                "in a JAR, or give the program a folder of its own.",
            )
        return found

    def _on_volume(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._volumes))


def _folder_entry(folder: Path, root: Path) -> Path:
    entry = SENT_JARS_DIR / folder.relative_to(root)
    if ":" in str(entry):
        message = f"The path of {folder} has a colon, which a classpath cannot hold. Rename the folder."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    return entry


def _name(path: Path, root: Path) -> str:
    return "/".join(path.parts[len(root.parts) :])


def _pack(members: Mapping[str, Path], at: str) -> Packed:
    # Late, so that a job with nothing but JARs does not pay for the import.
    from jvmpods_coordinator.files.pack import pack

    real = {name: path.resolve() if path.is_symlink() else path for name, path in members.items()}
    try:
        return pack(real, at, inside=None)
    except LaunchError as error:
        message = f"Cannot send what lies beside the JARs. {error.diagnosis.message}"
        raise LaunchError(error.diagnosis.reason, message) from None
