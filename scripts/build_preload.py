"""Builds the sidecar's Java classes, reproducibly. The JARs are committed, so installing needs no JDK."""

from __future__ import annotations

import io
import subprocess
import tempfile
import zipfile
from pathlib import Path

from devenv.tools import ROOT, java_home

FOLDER = ROOT / "link" / "jvmpods_link" / "sidecar" / "agent"
# Without inline concatenation, the first `+` of two strings would cost a JVM's start some 20 ms.
_OPTIONS = ("--release", "11", "-XDstringConcat=inline")
_MANIFEST = "Manifest-Version: 1.0\r\nPremain-Class: dev.jvmpods.Preload\r\n\r\n"


def build() -> dict[str, bytes]:
    """By name: the warm pods' agent, and the same classes for the boot class path."""
    with tempfile.TemporaryDirectory() as folder:
        javac = java_home() / "bin" / "javac"
        subprocess.run([javac, *_OPTIONS, "-d", folder, *sorted(FOLDER.glob("*.java"))], check=True)
        paths = sorted(Path(folder).rglob("*.class"))
        classes = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    manifest = {"META-INF/MANIFEST.MF": _MANIFEST.encode()}
    return {"preload.jar": _jar(manifest | classes), "boot.jar": _jar(classes)}


def _jar(entries: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as jar:
        for name, content in entries.items():
            # A bare ZipInfo has a fixed date.
            jar.writestr(zipfile.ZipInfo(name), content)
    return archive.getvalue()


if __name__ == "__main__":
    for jar_name, built in build().items():
        (FOLDER / jar_name).write_bytes(built)
