"""The classpath and main class of a stub task or a native Dag: Airflow's choice, unless kwargs make one."""

from __future__ import annotations

import contextlib
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.private_api import BundleInfo, TaskInstance, installed, locked_bundle
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.kwargs import Kwargs, PodKwargs
from jvmpods_coordinator.config.layering import MatchContext, ResolvedConfig, resolve_config
from jvmpods_coordinator.jars.describe import IMAGE_PREFIX, JavaCommand
from jvmpods_coordinator.jars.entries import configured_classpath

Warn = Callable[[str], object]


@contextlib.contextmanager
def prepared_task(
    kwargs: Kwargs, what: TaskInstance, dag_rel_path: str, bundle_info: BundleInfo, log: FilteringBoundLogger
) -> Iterator[tuple[ResolvedConfig, JavaCommand]]:
    """Resolve a task's settings and JARs, and keep the versions of their bundles on the disk."""
    prefix = f"Cannot prepare the runtime of task {what.task_id!r} in Dag {what.dag_id!r}"
    with contextlib.ExitStack() as stack:
        with installed.as_launch_error(prefix):
            native = installed.is_native_dag(dag_rel_path, bundle_info.name)
            jars_elsewhere = not native and (kwargs.jars_root or kwargs.task_handler_bundle_name)
            try:
                own = stack.enter_context(locked_bundle(bundle_info, log))
            except (LaunchError, *installed.LOOKUP_ERRORS) as error:
                if not jars_elsewhere:
                    raise
                why = error.diagnosis.message if isinstance(error, LaunchError) else str(error)
                raise bundle_file.unreachable(why) from None
            if jars_elsewhere:
                bundle_file.require_fetched(own.path, dag_rel_path)
            jar = dag_rel_path if native else None
            context = MatchContext(bundle_info.name, what.dag_id, what.task_id, what.queue, jar)
            config = resolve_config(kwargs, context, bundle_root=own.path)
            if native:
                if changes_native_command(config.settings, path := own.path / dag_rel_path):
                    command = _chosen_command(config, [own.path], own.name, log.warning, path)
                else:
                    command = installed.native_command(what, own, dag_rel_path, config.settings.main_class)
            elif not jars_elsewhere:
                command = stub_command(config, [own.path], own.name, log.warning)
            elif name := kwargs.task_handler_bundle_name:
                handlers = stack.enter_context(locked_bundle(BundleInfo(name=name), log))
                command = stub_command(config, [handlers.path], name, log.warning)
            else:
                command = stub_command(config, list(map(Path, kwargs.jars_root)), None, log.warning)
        yield config, command


def stub_command(config: ResolvedConfig, roots: list[Path], bundle: str | None, warn: Warn) -> JavaCommand:
    """`roots` are where Airflow would look for JARs."""
    settings, roots = config.settings, [root.expanduser().absolute() for root in roots]
    for root in roots:
        if not (settings.classpath or root.exists()):
            message = f"The folder {root} does not exist here. Check `jars_root`."
            raise LaunchError(Reason.JAR_UNAVAILABLE, message)
    if not (settings.classpath or settings.schema_version):
        try:
            return installed.stub_command(roots, settings.main_class, bundle)
        except FileNotFoundError:
            # Airflow knows only the classes that manifests name.
            jars = installed.find_jars(roots) if settings.main_class else []
            if not any(_has_class(Path(jar), settings.main_class) for jar in jars):
                raise
    return _chosen_command(config, roots, bundle, warn)


def parse_command(config: ResolvedConfig, jar: Path, root: Path, warn: Warn) -> JavaCommand:
    bundle = config.match_context.bundle
    if not changes_native_command(config.settings, jar):
        return installed.parse_command(jar, root, config.settings.main_class, bundle)
    command = _chosen_command(config, [root], bundle, warn, jar)
    installed.check_schema_version(command.schema_version or "", parsing=True)
    return command


def changes_native_command(settings: PodKwargs, jar: Path) -> bool:
    """Airflow's own code says best what is wrong with a Dag's file that is not there."""
    if not jar.is_file():
        return False
    other_main = settings.main_class and settings.main_class != installed.manifest_of(jar).main_class
    return bool(settings.classpath or settings.schema_version or other_main)


def _chosen_command(
    config: ResolvedConfig, roots: list[Path], bundle: str | None, warn: Warn, dag_jar: Path | None = None
) -> JavaCommand:
    settings = config.settings
    with config.origins.blaming("classpath"):
        chosen = configured_classpath(config, roots, jars_only=True)
        classpath = chosen or installed.find_jars(roots)
    if dag_jar:
        own = os.path.realpath(dag_jar)
        classpath = [own, *(entry for entry in classpath if os.path.realpath(entry) != own)]
    jars = [Path(entry) for entry in classpath if not entry.startswith(IMAGE_PREFIX)]
    with config.origins.blaming("classpath", "main_class"):
        # A native Dag is its own JAR's: another's class would give each JAR of the bundle the same Dags.
        holders = [dag_jar] if dag_jar else jars
        main_class, holder = _main_class(settings, holders, unseen=not dag_jar and len(jars) < len(classpath))
    with config.origins.blaming("classpath", "schema_version"):
        schema_version = _schema_version(settings, [holder, *jars] if holder else jars, warn)
        installed.check_schema_version(schema_version)
    if settings.classpath and (own_root := config.bundle_root):
        inside = all(bundle_file.is_inside(jar, own_root) for jar in jars)
        roots = [own_root] if inside else roots
    return JavaCommand(classpath, roots, main_class, schema_version, installed.runtime_env(), bundle)


def _main_class(settings: PodKwargs, jars: list[Path], *, unseen: bool) -> tuple[str, Path | None]:
    """Also return its JAR. `unseen` says that the image has more, which only the JVM can look into."""
    wanted = settings.main_class
    for jar in jars:
        if (named := installed.manifest_of(jar).main_class) and wanted in ("", named):
            return named, jar
    if not wanted:
        message = "No JAR of the classpath on the worker has a Main-Class. Set `main_class`."
        raise LaunchError(Reason.INVALID_CONFIG if unseen else Reason.JAR_UNAVAILABLE, message)
    holder = next((jar for jar in jars if _has_class(jar, wanted)), None)
    if not (holder or unseen):
        where = jars[0].name if len(jars) == 1 else f"any of the classpath's {len(jars)} JARs"
        message = f"The class {wanted!r} is not in {where}. Correct `main_class`, or set it in an override."
        raise LaunchError(Reason.JAR_UNAVAILABLE, message)
    return wanted, holder


def _has_class(jar: Path, name: str) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
        return f"{name.replace('.', '/')}.class" in archive.namelist()
    return False


def _schema_version(settings: PodKwargs, jars: list[Path], warn: Warn) -> str:
    for jar in jars:
        if told := installed.manifest_of(jar).schema_version:
            if settings.schema_version not in (None, told):
                warn(f"`schema_version` is not used, since {jar.name} says that its SDK speaks {told}.")
            return told
    if settings.schema_version is None:
        raise LaunchError(
            Reason.INVALID_CONFIG if settings.classpath else Reason.JAR_UNAVAILABLE,
            "No JAR of the classpath on the worker has Airflow-Supervisor-Schema-Version in its manifest. "
            "Add the SDK's JAR, or set `schema_version` to that entry's value, such as 2026-10-30.",
        )
    return settings.schema_version
