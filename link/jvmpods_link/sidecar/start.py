"""The sidecar's first steps, in the order that starts the JVM soonest."""

from __future__ import annotations

import gc
import os
from typing import Any

from jvmpods_link.protocol.constants import BOOT_JAR, PRELOAD_AGENT, RUN_DIR
from jvmpods_link.sidecar.jars import Jar, first_mismatch, fix_time, link_aliases
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.passwd import serve_passwd


def start(settings: dict[str, Any], jars: list[Jar], *, downloads: bool) -> None:
    archive = settings.get("classArchive")
    # The task container may run as any user.
    os.umask(0)
    serve_passwd(RUN_DIR)
    # First, since the entrypoint looks at the classpath as soon as it sees the FIFOs.
    link_aliases(jars)
    cold_preload = bool(settings.get("coldPreload"))
    jvm = Jvm(RUN_DIR, job=settings["job"], described=archive is not None, preload=cold_preload)
    if settings["preload"] or cold_preload:
        _place(PRELOAD_AGENT)
    if settings["job"] or archive:
        _place(BOOT_JAR)
    if not downloads and first_mismatch(jars) is None:
        jvm.start()
    # Each is imported only once the JVM has all that it can have without, and loads while that boots.
    from jvmpods_link.sidecar.boot import Boot

    boot = Boot(jvm, jars, settings["relayUrl"], archive)
    connection = boot.try_briefly()
    from jvmpods_link.sidecar.lifecycle import Sidecar

    gc.freeze()
    gc.enable()
    Sidecar(settings, jars, jvm, boot).run(connection)


def _place(path: str) -> None:
    source = os.path.join(os.path.dirname(__file__), "agent", os.path.basename(path))
    with open(source, "rb") as jar, open(path, "xb") as copy:
        copy.write(jar.read())
    fix_time(path)
