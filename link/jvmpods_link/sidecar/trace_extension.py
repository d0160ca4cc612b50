"""Has OpenTelemetry's agent load TraceExtension.java, wherever a command's script starts that agent."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from jvmpods_link.sidecar.command import AGENT_JAR

_EXTENSIONS, _FILE = "OTEL_JAVAAGENT_EXTENSIONS", "OTEL_JAVAAGENT_CONFIGURATION_FILE"


def trace_variables(run_dir: str, env: Mapping[str, str]) -> dict[str, str]:
    """The agent takes one list of extensions, and ours must never replace one that a script gives it."""
    jar, path = f"{run_dir}/{AGENT_JAR}", f"{run_dir}/otel.properties"
    if env.get(_EXTENSIONS):
        return {_EXTENSIONS: f"{env[_EXTENSIONS]},{jar}"}
    if _FILE in env:
        return {}
    # Any other place for a setting beats this file.
    with contextlib.suppress(FileExistsError), open(path, "x", encoding="utf-8") as file:
        file.write(f"otel.javaagent.extensions={jar}\n")
    return {_FILE: path}
