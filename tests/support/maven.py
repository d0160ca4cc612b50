"""Maven builds that write nothing into the sources or the user's home."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
from pathlib import Path

from tests.support.processes import Process
from tests.support.tools import ROOT, TOOLS, java_home, program

_TIMEOUT = 900
# Debian's and Fedora's. The pinned JDK has its own, which lacks the CA of a company's proxy or mirror.
_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))
# Maven's wordings for a missing artifact. The coordinates must stand in the sentence itself: those
# of the SDK also appear in the dependency path of another library that is missing.
_SDK = r"org\.apache\.airflow:[\w.-]+(?::[\w.-]+)+"
_SDK_MISSING = re.compile(
    rf"(?:Could not (?:find|transfer) artifact|Failure to (?:find|transfer)|could not be resolved:) ({_SDK})"
    rf"|({_SDK}) (?:\(absent\)|was not found in|failed to transfer|has not been downloaded)"
)


class BuildFailed(RuntimeError):
    pass


class SdkUnavailable(RuntimeError):
    """Maven cannot resolve Apache's Java SDK."""


def build(project_dir: Path) -> Path:
    """Run `mvn package` on a fresh copy of the project, and return that copy's `target` folder."""
    source = project_dir.resolve()
    name = f"{source.name}-{hashlib.sha256(bytes(source)).hexdigest()[:8]}"
    copy = ROOT / "build" / "maven" / name
    log = copy.with_name(f"{name}.log")
    copy.parent.mkdir(parents=True, exist_ok=True)
    # One lock for all builds, since they share the local repository.
    with (copy.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(copy, ignore_errors=True)
        log.unlink(missing_ok=True)
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("target"))
        if _package(copy, log) != 0:
            raise _failure(source, log)
    return copy / "target"


def _package(folder: Path, log: Path) -> int:
    repository = Path(os.environ.get("JVMPODS_MAVEN_REPO") or TOOLS / "m2").resolve()
    command = [
        str(program("mvn")),
        "--batch-mode",
        "--no-transfer-progress",
        # Otherwise Maven remembers for a day that an artifact was missing.
        "--update-snapshots",
        f"-Dmaven.repo.local={repository}",
        "package",
    ]
    trust = [f"-Djavax.net.ssl.trustStore={store}" for store in _TRUST_STORES if store.exists()][:1]
    # The user's options come last, and so win.
    options = ["-XX:TieredStopAtLevel=1", *trust, os.environ.get("MAVEN_OPTS", "")]
    env = {**os.environ, "JAVA_HOME": str(java_home()), "MAVEN_OPTS": " ".join(options)}
    with Process(command, log=log, env=env, cwd=folder) as maven:
        return maven.wait(_TIMEOUT)


def _failure(source: Path, log: Path) -> RuntimeError:
    lines = log.read_text(errors="replace").splitlines()
    errors = "\n".join([line for line in lines if "[ERROR]" in line or "[FATAL]" in line] or lines[-30:])
    if missing := _SDK_MISSING.search(errors):
        return SdkUnavailable(
            f"Cannot build {source}: Maven cannot resolve {missing[1] or missing[2]}, a part of Apache's "
            "Java SDK. Use a mirror that serves it, or set JVMPODS_MAVEN_REPO to a local repository "
            f"that holds it. Maven's output is in {log}"
        )
    return BuildFailed(f"Cannot build {source}. From {log}:\n{errors}")
