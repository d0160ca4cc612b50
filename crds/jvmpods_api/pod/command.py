"""The task container's command: our entrypoint, and the java command as it would be run directly."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from jvmpods_api.models import JobKind, PodRecipe
from jvmpods_api.pod.classpath import place_jars
from jvmpods_api.pod.template import TemplateError
from jvmpods_link import sidecar
from jvmpods_link.protocol.constants import RUN_DIR

_LONGEST_ARGUMENT = 128 * 1024 - 1


def shell_command(recipe: PodRecipe) -> list[str]:
    return ["/bin/sh"] if recipe.image_has_shell else [f"{RUN_DIR}/busybox", "sh"]


def entrypoint_command(recipe: PodRecipe) -> list[str]:
    grace = str(recipe.termination_grace_seconds)
    return [*shell_command(recipe), "-c", _script(), "entrypoint", RUN_DIR, grace]


def java_command(recipe: PodRecipe) -> list[str]:
    """The sidecar's `Recipe.parse` takes this apart again, and `build_command` adds our own flags."""
    if recipe.job is JobKind.COMMAND:
        # Its own words come over the link.
        return _within_limit([*recipe.entrypoint, *recipe.jvm_args])
    if not recipe.main_class and recipe.job is not JobKind.JAR:
        raise TemplateError("mainClass is required")
    entries = [jar.entry for jar in place_jars(recipe)]
    if recipe.job is JobKind.JAR:
        arguments = [*recipe.jvm_args, "-jar", entries[0]]
    else:
        arguments = ["-classpath", ":".join(entries), *recipe.jvm_args, recipe.main_class]
    command = [*recipe.entrypoint, recipe.java_executable, *arguments]
    if "=" in command[0]:
        raise TemplateError(f"{command[0]} cannot be run, since its name has an equals sign")
    return _within_limit(command)


def _within_limit(command: list[str]) -> list[str]:
    if any(len(argument.encode()) > _LONGEST_ARGUMENT for argument in command):
        raise TemplateError("the classpath or a JVM argument is longer than Linux's limit of 128 KiB")
    return command


@cache
def _script() -> str:
    return Path(sidecar.__file__).with_name("entrypoint.sh").read_text(encoding="utf-8")
