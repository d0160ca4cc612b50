"""Whether a JVM that exited before it connected could not start, or ran a `main` that gave up.

A program may print anything, so only whole lines of the `java` launcher or the entrypoint count, together
with the exit code that they give. No message quotes them: it goes into Kubernetes' objects and the operator's
log, and the output may hold secrets. The worker fetches it over the link.
"""

from __future__ import annotations

import re

from jvmpods_api.models import PodRecipe
from jvmpods_api.names import TASK_CONTAINER
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.objects import Pod, SidecarReport

_CANNOT_EXECUTE = (126, 127)
_UNCAUGHT = r'^Exception in thread "main" (.+)'
_FIX_CLASSPATH = "Add the missing JAR to the bundle."
_FIX_FLAGS = "Correct `jvm_args`, or JAVA_TOOL_OPTIONS if the pod sets it."
_FIX_VERSION = "Use an `image` with a newer Java, or compile for an older one."
_NO_MAIN = r"Could not find or load main|Unable to initialize main|Main method .*"
_NO_VM = r"^(Error: Could not create the Java Virtual Machine|Error occurred during initialization of )"


def diagnose_boot_exit(pod: Pod, report: SidecarReport, recipe: PodRecipe) -> Diagnosis:
    message = (
        f"The JVM in {pod} (image {pod.images.get(TASK_CONTAINER)}) exited with code {report.code} before it "
        "connected."
    )
    if report.heap_exhausted:
        cure = "Raise the memory limit in `resources`, and the heap if `jvm_args` sets it."
        return Diagnosis(Reason.HEAP_EXHAUSTED, f"{message} {cure} {locate_output(report)}")
    output = report.detail
    hint = _exec_hint(output, recipe) if report.code in _CANNOT_EXECUTE else None
    if hint := hint or (_launcher_hint(output, recipe) if report.code else None):
        return Diagnosis(Reason.JVM_FAILED_TO_START, f"{message} {hint} {locate_output(report)}")
    hint = f"Check what {recipe.main_class} does before it serves." if not recipe.job else "Check `jvm_args`."
    if thrown := _search(_UNCAUGHT, output):
        message += " Its main threw an exception."
        if re.match(r"java\.lang\.NoClassDefFoundError: (?!Could not initialize)", thrown[1]):
            hint = _FIX_CLASSPATH
    return Diagnosis(Reason.JVM_EXITED, f"{message} {hint} {locate_output(report)}")


def locate_output(report: SidecarReport) -> str:
    if report.detail:
        return "What it printed goes only to a task's log and to `jvmpods doctor`."
    return "It printed nothing, or its pod ended before it could pass that on."


def _exec_hint(output: str, recipe: PodRecipe) -> str | None:
    if _search(r"^(entrypoint|env): .*Argument list too long", output):
        return "Move large values from `env` or `jvm_args` into `files`."
    if recipe.entrypoint and _search(rf"^(entrypoint|env): .*{re.escape(recipe.entrypoint[0])}", output):
        return "Correct `entrypoint`, or use an `image` that has it."
    # An entry point's own shell may be the one that fails to run java.
    java = rf"{re.escape(recipe.java_executable)}\W.*(not found|No such file|denied)"
    if _search(rf"^(entrypoint|env): |{java}", output):
        return "Use an `image` with Java, or set `java_executable`."
    return None


def _launcher_hint(output: str, recipe: PodRecipe) -> str | None:
    if _search(r"^FATAL ERROR in native method: processing of -javaagent failed", output):
        return "Correct the -javaagent in `jvm_args`."
    if thrown := _search(_UNCAUGHT, output):
        if thrown[1].startswith("java.lang.UnsupportedClassVersionError"):
            return _FIX_VERSION
        # Java 8 reports in this way a main class that it cannot link.
        return _FIX_CLASSPATH if _search(r"^Error: A JNI error has occurred", output) else None
    if _search(_NO_VM, output):
        no_agents = _search(r"java\.instrument|library instrument", output)
        return "This Java has no agents: set `warm_preload` to false." if no_agents else _FIX_FLAGS
    if recipe.job and _search(r"^Error: no main manifest attribute", output):
        return "The JAR has no Main-Class. Use `classpath` with `main_class` instead."
    if recipe.job and _search(r"^Error: (Unable to access|Invalid or corrupt) jarfile", output):
        return "Correct `jar`, or use an `image` that has it."
    # No code of a job runs before its task, so nothing but the launcher can have printed such a line.
    main = "class " if recipe.job else rf"class {re.escape(recipe.main_class.replace('/', '.'))}(?![\w.$])"
    if _search(rf"^Error: LinkageError occurred while loading main {main}", output):
        return _FIX_VERSION if "UnsupportedClassVersionError" in output else "Rebuild the JAR."
    if _search(rf"^Error: ({_NO_MAIN}) {main}", output):
        needs_another = _search(r"^Caused by: java\.lang\.NoClassDefFoundError(?!.*wrong name)", output)
        return _FIX_CLASSPATH if needs_another else "Correct `main_class` or the JAR's Main-Class."
    # The launcher takes a word of jvm_args that is no flag for the main class.
    misread = _search(r"^Error: Could not find or load main class (.+)", output)
    if misread and misread[1].strip() in (argument.replace("/", ".") for argument in recipe.jvm_args):
        return _FIX_FLAGS
    return _FIX_FLAGS if _search(r"^Error: (could not open `|-\S+ requires )", output) else None


def _search(pattern: str, output: str) -> re.Match[str] | None:
    return re.search(pattern, output, re.MULTILINE)
