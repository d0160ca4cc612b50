"""`python -m jvmpods_link.sidecar SETTINGS JAR...`, where each argument is a JSON object."""

import gc
import sys


def main(arguments: list[str]) -> None:
    # Until all is loaded: imports leave no garbage, and looking for it would delay the JVM.
    gc.disable()
    import json

    settings, *jars = map(json.loads, arguments)
    downloads = bool(settings.get("classArchive")) or any("sha256" in jar for jar in jars)
    from jvmpods_link.sidecar.start import start

    start(settings, jars, downloads=downloads)


if __name__ == "__main__":
    main(sys.argv[1:])
