"""Install the programs that the tests and the demo run into .tools/, from conda-forge.

With an argument, it installs just that: the JDK of a version, or a program of ON_FIRST_USE.
"""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import build_agent
from steps import CACHE, TOOLS, step

PROGRAMS = [
    "bubblewrap==0.11.1",
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "maven==3.9.16",
    "openjdk==21.0.10",
    "shellcheck==0.11.0",
]
OTHER_JDKS = {8: "openjdk=8", 11: "openjdk=11", 17: "openjdk==17.0.18", 25: "openjdk=25"}
ON_FIRST_USE = {"gradle": ["gradle==9.3.1", "openjdk==21.0.10"]}
"""What slow tests need. Each goes into .tools/env-NAME."""
FROM_DEBIAN = {
    "busybox-static": ("**/bin/busybox", "busybox"),
    "docker-registry": ("**/bin/docker-registry", "docker-registry"),
    "libnss-wrapper": ("**/libnss_wrapper.so*", "libnss_wrapper.so"),
}


async def install(specs: list[str], prefix: Path) -> Path:
    import rattler  # Not at the top, so that a run with nothing to do stays quick.

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) // 10**6
    print(f"    {len(records)} packages, {megabytes} MB", flush=True)
    await rattler.install(
        records,
        prefix,
        cache_dir=CACHE / "conda",
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )
    return prefix


def link_jdk(version: int, home: Path) -> None:
    link = TOOLS / f"jdk-{version}"
    link.unlink(missing_ok=True)
    link.symlink_to(home)


def find_jdk(version: int) -> Path | None:
    homes = sorted(Path("/usr/lib/jvm").glob("*"))
    if javac := shutil.which("javac"):
        homes.insert(0, Path(javac).resolve().parents[1])
    if java_home := os.environ.get("JAVA_HOME"):
        homes.insert(0, Path(java_home))
    number = "1.8" if version == 8 else version
    for home in homes:
        release = home / "release"
        complete = release.exists() and (home / "bin" / "javac").exists()
        if complete and f'JAVA_VERSION="{number}' in release.read_text():
            return home.resolve()
    return None


def install_programs() -> None:
    link_jdk(21, asyncio.run(install(PROGRAMS, TOOLS / "env")) / "lib" / "jvm")


def provide_jdk(version: int) -> None:
    def provide() -> None:
        spec, prefix = OTHER_JDKS[version], TOOLS / f"env-{version}"
        home = "." if version == 8 else "lib/jvm"
        link_jdk(version, find_jdk(version) or asyncio.run(install([spec], prefix)) / home)

    stamp = TOOLS / f".jdk-{version}.stamp"
    if not (TOOLS / f"jdk-{version}").exists():  # The machine's own JDK may have been removed.
        stamp.unlink(missing_ok=True)
    step(f"Finding or installing JDK {version}", provide, stamp=stamp, inputs=OTHER_JDKS[version])


def provide_program(name: str) -> None:
    specs, prefix = ON_FIRST_USE[name], TOOLS / f"env-{name}"
    step(
        f"Installing {name}",
        lambda: asyncio.run(install(specs, prefix)),
        stamp=prefix / ".stamp",
        inputs=" ".join(specs),
    )


def unpack(package: str, pattern: str, name: str) -> None:
    """Take one file of Debian's, as the image does. apt can download and unpack it without root."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            quietly = {"cwd": folder, "check": True, "capture_output": True}
            subprocess.run(["apt-get", "download", package], **quietly)
            subprocess.run(["dpkg-deb", "--extract", *os.listdir(folder), "."], **quietly)
        except (OSError, subprocess.CalledProcessError):
            print("    apt has none here, so the tests that need it will be skipped")
            return
        # Not written in place: a running cluster may be executing the old one.
        shutil.copy(next(Path(folder).glob(pattern)), TOOLS / f"{name}.new")
        (TOOLS / f"{name}.new").replace(TOOLS / name)


def provide_agent() -> None:
    stamp = TOOLS / ".agent.stamp"
    if not any(build_agent.FOLDER.glob("*.jar")):
        stamp.unlink(missing_ok=True)
    sources = [Path(build_agent.__file__), *sorted(build_agent.FOLDER.rglob("*.java"))]
    step(
        "Building the sidecar's JARs",
        lambda: build_agent.build(TOOLS / "jdk-21" / "bin" / "javac"),
        stamp=stamp,
        inputs="".join(path.read_text(encoding="utf-8") for path in sources),
    )


def main() -> None:
    step(
        "Installing Kubernetes, Helm, bubblewrap, JDK 21, Maven and ShellCheck into .tools/",
        install_programs,
        stamp=TOOLS / "env" / ".stamp",
        inputs=" ".join(PROGRAMS),
    )
    provide_jdk(17)
    provide_agent()
    for package, (pattern, name) in FROM_DEBIAN.items():
        stamp = TOOLS / f".{name}.stamp"
        step(f"Unpacking {package}", partial(unpack, package, pattern, name), stamp=stamp, inputs=package)


if __name__ == "__main__":
    if not sys.argv[1:]:
        main()
    elif sys.argv[1].isdigit():
        provide_jdk(int(sys.argv[1]))
    else:
        provide_program(sys.argv[1])
    # rattler's threads can crash the interpreter as it shuts down.
    sys.stdout.flush()
    os._exit(0)
