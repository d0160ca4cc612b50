"""`python -m jvmpods_link.sidecar SETTINGS JAR...`, where each argument is a JSON object."""

import gc
import sys

if __name__ == "__main__":
    # Until all is loaded: imports leave no garbage, and looking for it would delay the JVM.
    gc.disable()
    from jvmpods_link.sidecar.start import main

    main(sys.argv[1:])
