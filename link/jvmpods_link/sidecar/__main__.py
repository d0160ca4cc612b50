"""`python -m jvmpods_link.sidecar SETTINGS JAR...`, where each argument is a JSON object."""

import json
import os
import sys

from jvmpods_link.protocol.constants import RUN_DIR, ArchiveMode
from jvmpods_link.sidecar.crash import print_crash
from jvmpods_link.sidecar.jars import link_aliases, place_our_jars
from jvmpods_link.sidecar.lifecycle import Sidecar


def main(arguments: list[str]) -> None:
    sys.excepthook = print_crash
    settings, *jars = map(json.loads, arguments)
    # The task container may run as any user.
    os.umask(0)
    link_aliases(jars)
    place_our_jars(RUN_DIR)
    if settings["classArchive"] == ArchiveMode.MAKE:
        # Here, so that no task's start pays for it.
        from jvmpods_link.sidecar.archive_maker import make_archive

        make_archive(settings, jars)
    else:
        Sidecar(settings, jars).run()


if __name__ == "__main__":
    main(sys.argv[1:])
