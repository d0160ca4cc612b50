"""Builds the sidecar's two JARs, reproducibly. Its argument is javac. It needs only the standard library."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "link" / "jvmpods_link" / "sidecar" / "agent"
_OPTIONS = ("--release", "8", "-Xlint:-options", "-encoding", "UTF-8")
_MANIFEST = b"Manifest-Version: 1.0\r\nPremain-Class: dev.jvmpods.Agent\r\n\r\n"
_EXTENSION = {
    "META-INF/services/io.opentelemetry.javaagent.extension.AgentListener": b"dev.jvmpods.TraceExtension\n"
}


def build(javac: str | Path, folder: Path = FOLDER) -> None:
    """The agent, which is also an extension of OpenTelemetry's, and its classes for the boot class path."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([javac, *_OPTIONS, "-d", scratch, *sorted(folder.rglob("*.java"))], check=True)
        # The others only stand in for OpenTelemetry's types.
        paths = sorted(Path(scratch, "dev").rglob("*.class"))
        classes = {str(path.relative_to(scratch)): path.read_bytes() for path in paths}
    _write_jar(folder / "preload.jar", {"META-INF/MANIFEST.MF": _MANIFEST, **_EXTENSION, **classes})
    _write_jar(folder / "boot.jar", classes)


def _write_jar(path: Path, entries: dict[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as jar:
        for name, content in entries.items():
            # A bare ZipInfo has a fixed date.
            jar.writestr(zipfile.ZipInfo(name), content)


if __name__ == "__main__":
    build(sys.argv[1])
