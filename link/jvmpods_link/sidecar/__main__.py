"""`python -m jvmpods_link.sidecar SETTINGS JAR...`, where each argument is a JSON object."""

import gc
import sys


def main(arguments: list[str]) -> None:
    # Until all is loaded: imports leave no garbage, and looking for it would delay the JVM.
    gc.disable()
    import json

    settings, *jars = map(json.loads, arguments)
    downloads = bool(settings.get("classArchive")) or any("sha256" in jar for jar in jars)
    early = None
    if downloads:
        # The JVM waits for a download, so the handshake runs while the rest loads.
        from jvmpods_link.sidecar.trust import read_ca
        from jvmpods_link.transport.tls import EarlyDial

        early = EarlyDial(settings["relayUrl"], read_ca)
    from jvmpods_link.sidecar.start import start

    start(settings, jars, early, downloads=downloads)


if __name__ == "__main__":
    main(sys.argv[1:])
