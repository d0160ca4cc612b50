"""Making sure that the JVM gets exactly the JARs that the worker resolved.

A JAR is a dict: `path` is where the sidecar sees it, `workerPath` where the worker did, `fingerprint`
what it must be, `sha256` set if it is sent, and `alias` set if the JVM needs a link to it.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any

from jvmpods_link.fingerprint import fingerprint
from jvmpods_link.sidecar.command import AGENT_JAR, BOOT_JAR

Jar = dict[str, Any]

_AGENT_DIR = os.path.join(os.path.dirname(__file__), "agent")
FIXED_TIME = 946684800
"""For the JARs that the sidecar writes. The JVM refuses a class archive if a JAR's time has changed."""


def fix_time(path: str) -> None:
    os.utime(path, (FIXED_TIME, FIXED_TIME))


def link_aliases(jars: list[Jar]) -> None:
    for jar in jars:
        if alias := jar.get("alias"):
            os.makedirs(os.path.dirname(alias["link"]), 0o755, exist_ok=True)
            os.symlink(alias["target"], alias["link"])


def place_our_jars(run_dir: str) -> None:
    for name in (AGENT_JAR, BOOT_JAR):
        with open(f"{_AGENT_DIR}/{name}", "rb") as jar, open(f"{run_dir}/{name}", "xb") as copy:
            copy.write(jar.read())
        fix_time(copy.name)


def place_program(source: str, target: str) -> None:
    """Copy one from the sidecar's image, if it has it. The caller finds out whether it can be run."""
    with contextlib.suppress(OSError), open(source, "rb") as original, open(target, "xb") as copy:
        copy.write(original.read())
        copy.flush()
        os.fchmod(copy.fileno(), 0o755)


def sent_entries(jars: list[Jar]) -> list[str]:
    """As the classpath names them."""
    return [jar["alias"]["link"] if "alias" in jar else jar["path"] for jar in jars if "sha256" in jar]


def first_mismatch(jars: list[Jar]) -> str | None:
    """Describe the first JAR that is missing or differs from the worker's."""
    for jar in jars:
        try:
            found = fingerprint(jar["path"])
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
        else:
            if found == jar["fingerprint"]:
                continue
            problem = f"has the fingerprint {found}, not {jar['fingerprint']}"
        return f"The worker's {jar['workerPath']} should be {jar['where']}, but that file {problem}"
    return None
