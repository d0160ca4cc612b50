"""Writes the package's version into Chart.yaml, where Helm needs a literal. `make crds` runs this."""

import re

from devenv.release import CHART
from jvmpods_api import __version__

if __name__ == "__main__":
    path = CHART / "Chart.yaml"
    path.write_text(re.sub(r"(?m)^(version|appVersion): .*", rf'\1: "{__version__}"', path.read_text()))
