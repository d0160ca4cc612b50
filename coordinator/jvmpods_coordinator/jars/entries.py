"""From the `jar` or `classpath` that a user gives to the entries that `java` would get."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from jvmpods_api.models import JobKind
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.jars.describe import FETCHED_PREFIX, IMAGE_PREFIX, Fetched, JavaCommand
from jvmpods_coordinator.jars.manifest import UNREADABLE, main_section
from jvmpods_coordinator.jars.neighbours import files_under, is_jar

_PLACES = "For a path in the pod, put image: before it."


def classpath_command(entries: Iterable[str], folder: Path, main_class: str) -> JavaCommand:
    """As `java -cp`. Relative entries start from `folder`."""
    classpath = expand(entries, folder)
    return JavaCommand(classpath, [], main_class, None, {}, job=JobKind.CLASSPATH)


def jar_command(entry: str, folder: Path) -> JavaCommand:
    """As `java -jar`."""
    if entry.startswith(IMAGE_PREFIX):
        return JavaCommand([_in_image(entry)], [], "", None, {}, job=JobKind.JAR)
    if entry.startswith(FETCHED_PREFIX):
        fetched = Fetched.parse(entry)
        return JavaCommand(
            [entry], [], _main_class(Path(fetched.path), fetched.name), None, {}, job=JobKind.JAR
        )
    jar = (folder / entry).expanduser().resolve()
    if not jar.is_file():
        what = "a folder. For that, use classpath with main_class" if jar.is_dir() else "not on the worker"
        raise _invalid(f"The jar {jar} is {what}. A relative path starts from {folder}. {_PLACES}")
    main_class = _main_class(jar, str(jar))
    return JavaCommand([str(jar)], [], main_class, None, {}, job=JobKind.JAR, keep_links=True)


def expand(entries: Iterable[str], folder: Path, *, jars_only: bool = False) -> list[str]:
    """A folder stands for its other files and every JAR under it, and `folder/*` for the JARs in it."""
    classpath: list[str] = []
    for entry in entries:
        if entry.startswith(IMAGE_PREFIX):
            path = _in_image(entry)
            # Only the pod can see into it, and java takes a bare folder for one of classes.
            classpath += [path] if path.lower().endswith((".jar", "*")) else [path, f"{path}/*"]
            continue
        if entry.startswith(FETCHED_PREFIX):
            classpath.append(entry)
            continue
        place = (folder / entry).expanduser()
        if place.is_file():
            paths = [place]
        else:
            found = place.parent.glob("*") if place.name == "*" else place.glob("**/*")
            paths = sorted(path for path in found if is_jar(path.name) and path.is_file())
            if not jars_only and place.is_dir() and _has_resources(place, beside_jars=bool(paths)):
                paths.insert(0, place)
        if not paths:
            listed = " Give each entry as an item of a list." if ":" in entry else ""
            message = (
                f"The classpath entry {place} has no JAR on the worker. A relative path starts from {folder}."
            )
            raise _invalid(f"{message} {_PLACES}{listed}")
        classpath += map(os.path.realpath, paths)
    return list(dict.fromkeys(classpath))


def configured_classpath(config: ResolvedConfig, roots: list[Path], *, jars_only: bool = False) -> list[str]:
    """An entry starts from the Dag's bundle or, if it is not there, from the first root that has it."""
    folders = [*filter(None, [config.bundle_root]), *roots] or [Path.cwd()]
    classpath: list[str] = []
    for entry in config.settings.classpath:
        if "://" in entry and not entry.startswith(IMAGE_PREFIX):
            raise _invalid(
                "The kwarg `classpath` takes no address. Give it in a JvmOperator's own arguments."
            )
        folder = next(
            (folder for folder in folders if (folder / entry.removesuffix("*")).exists()), folders[0]
        )
        for jar in expand([entry], folder, jars_only=jars_only):
            confined = config.origins.confined_to("classpath") and not jar.startswith(IMAGE_PREFIX)
            if confined and not bundle_file.is_inside(jar, folder):
                message = f"{entry} leads outside the bundle, through a link to {jar}. Copy that JAR into it."
                raise LaunchError(Reason.INVALID_CONFIG, message)
            classpath.append(jar)
    return list(dict.fromkeys(classpath))


def _has_resources(folder: Path, *, beside_jars: bool) -> bool:
    """A folder on the classpath rules out a class-data archive, which a .gitkeep or a Dag is not worth."""

    def counts(name: str) -> bool:
        return not (beside_jars and (is_jar(name) or name.startswith(".") or name.endswith(".py")))

    return any(map(Path.is_file, files_under(folder, counts)))


def _main_class(jar: Path, shown: str) -> str:
    try:
        main_class = main_section(jar).main_class
    except UNREADABLE as error:
        raise _invalid(f"Cannot read {shown} as a JAR: {error}. Check that it was copied whole.") from None
    if not main_class:
        raise _invalid(f"The manifest of {shown} has no Main-Class. Use classpath with main_class instead.")
    return main_class


def _in_image(entry: str) -> str:
    path = entry.removeprefix(IMAGE_PREFIX).strip()
    if not path.startswith("/") or ":" in path:
        raise _invalid(f"{entry} must name one absolute path in the pod, as in image:/app/lib/*.")
    return IMAGE_PREFIX + os.path.normpath(path)


def _invalid(message: str) -> LaunchError:
    return LaunchError(Reason.INVALID_CONFIG, message)
