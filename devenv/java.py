"""Small Java programs that a test writes out in full."""

from __future__ import annotations

import subprocess
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from devenv import probe
from devenv.airflow.cache import cached
from devenv.tools import java_home

LOGIN = """
var login = new com.sun.security.auth.module.UnixLoginModule();
login.initialize(new javax.security.auth.Subject(), null, java.util.Map.of(), java.util.Map.of());
login.login();
System.out.println(System.getProperty("user.name") + " " + System.getProperty("user.home"));
var file = java.nio.file.Files.writeString(java.nio.file.Path.of("/tmp/grün-日本"), "");
System.out.println(java.nio.file.Files.getOwner(file) + " " + file.getFileName());"""
"""Does what Hadoop does to log in, then prints the user and the home, and a file's owner and name."""


def compile_classes(source: str, classpath: Sequence[Path] = (), release: int = 11) -> dict[str, bytes]:
    """Return the class files of a source that has no public class, by their names in a JAR."""

    def make(output: Path) -> None:
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(output, "w") as archive:
            file = Path(folder, "Source.java")
            file.write_text(source, encoding="utf-8")
            options = [f"--release={release}", "-encoding", "UTF-8", "-proc:none", "-d", folder]
            search = ["-classpath", ":".join(map(str, classpath))] if classpath else []
            subprocess.run([java_home() / "bin" / "javac", *options, *search, file], check=True)
            for path in Path(folder).rglob("*.class"):
                archive.write(path, path.relative_to(folder))

    with zipfile.ZipFile(cached("classes.zip", [f"{release} {source}".encode()], make)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_jar(path: Path, files: Mapping[str, str | bytes], manifest: str = "") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as jar:
        for name, content in {
            "META-INF/MANIFEST.MF": f"Manifest-Version: 1.0\n{manifest}\n",
            **files,
        }.items():
            jar.writestr(zipfile.ZipInfo(name), content)
    return path


def probe_after(folder: Path, statements: str, classpath: Sequence[Path] = ()) -> Path:
    """Make a bundle of the folder, whose `main` runs those statements and then is the probe."""
    source = f"""package jvmpods.probe;
class Before {{
  public static void main(String[] args) throws Exception {{
    {statements}
    Main.main(args);
  }}
}}"""
    classes = compile_classes(source, [probe.probe_jar(), *classpath])
    probe.write_jar(folder / "probe.jar", entries=classes, manifest={"Main-Class": "jvmpods.probe.Before"})
    return folder
