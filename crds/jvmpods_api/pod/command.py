"""The task container's command: our entrypoint, and the java command that it runs."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from jvmpods_api.models import JobKind, PodRecipe
from jvmpods_api.pod.classpath import place_jars
from jvmpods_api.pod.template import TemplateError
from jvmpods_link import sidecar
from jvmpods_link.protocol.constants import BOOT_JAR, PRELOAD_AGENT, RUN_DIR

_LONGEST_ARGUMENT = 128 * 1024 - 1
_EXIT_ON_OOM = "-XX:+ExitOnOutOfMemoryError"
"""Before the user's flags, which then win. The entrypoint takes the word ahead of it for the java program."""


def entrypoint_command(recipe: PodRecipe) -> list[str]:
    shell = ["/bin/sh"] if recipe.image_has_shell else [f"{RUN_DIR}/busybox", "sh"]
    return [*shell, "-c", _script(), "entrypoint", RUN_DIR, str(recipe.termination_grace_seconds)]


def java_command(recipe: PodRecipe, *, preload: bool) -> list[str]:
    if not recipe.main_class and recipe.job is not JobKind.JAR:
        raise TemplateError("mainClass is required")
    entries = [jar.entry for jar in place_jars(recipe)]
    classpath = entries[0] if recipe.job is JobKind.JAR else ":".join(entries)
    # Ours come after the user's own agents, which must see each class load.
    arguments = ["-classpath", classpath, *recipe.jvm_args, *_main(recipe, preload)]
    command = [*recipe.entrypoint, recipe.java_executable, _EXIT_ON_OOM, *arguments]
    if "=" in command[0]:
        raise TemplateError(f"{command[0]} cannot be run, since its name has an equals sign")
    if any(len(argument.encode()) > _LONGEST_ARGUMENT for argument in command):
        raise TemplateError("the classpath or a JVM argument is longer than Linux's limit of 128 KiB")
    return command


def _main(recipe: PodRecipe, preload: bool) -> list[str]:
    millis = round(recipe.startup_timeout_seconds * 1000 / 3) if preload else 0
    if recipe.job:
        # Five words, which the entrypoint drops if the job needs a new JVM.
        target = "-jar" if recipe.job is JobKind.JAR else recipe.main_class
        return [f"-Xbootclasspath/a:{BOOT_JAR}", "dev.jvmpods.Job", RUN_DIR, str(millis), target]
    agent = [f"-javaagent:{PRELOAD_AGENT}={millis},{recipe.main_class}"] if preload else []
    return [*agent, recipe.main_class]


@cache
def _script() -> str:
    return Path(sidecar.__file__).with_name("entrypoint.sh").read_text()
