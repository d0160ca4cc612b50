"""Real Spark, from PyPI's `pyspark`, and an image of it for the process node."""

from __future__ import annotations

import fcntl
import sys
from pathlib import Path

from devenv.node.controls import NodeControls
from devenv.tools import TOOLS, java_home
from devenv.uv import uv

RELEASES = {4: "4.3.0", 3: "3.5.10"}
JDKS = {4: 21, 3: 17}

_ENTRYPOINT = """#!/bin/bash
# As the official image's does, this starts an executor from the variables that Spark gives its pod.
[ "$1" = executor ] || exec "$@"
options=()
for ((index = 0; ; index++)); do
  name=SPARK_JAVA_OPT_$index
  [ -v "$name" ] || break
  options+=("${!name}")
done
exec java "${options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" \\
  -cp "$SPARK_CONF_DIR:$SPARK_CLASSPATH:$SPARK_HOME/jars/*:$PWD" \\
  org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \\
  --app-id "$SPARK_APPLICATION_ID" --executor-id "$SPARK_EXECUTOR_ID" --podName "$SPARK_EXECUTOR_POD_NAME" \\
  --driver-url "$SPARK_DRIVER_URL" --hostname "$SPARK_EXECUTOR_POD_IP" \\
  --cores "$SPARK_EXECUTOR_CORES" --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
"""


def image_name(major: int) -> str:
    return f"spark:{RELEASES[major]}"


def spark_home(major: int = 4) -> Path:
    """Install it on first use. Each release takes about 500 MB."""
    folder = (TOOLS / "cache").resolve() / f"spark-{RELEASES[major]}"
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := folder / "complete").exists():
            wanted = f"pyspark=={RELEASES[major]}"
            uv("pip", "install", "--no-config", "--python", sys.executable, "--target", folder, wanted)
            done.touch()
    return folder / "pyspark"


def add_image(node: NodeControls, major: int) -> None:
    """In the layout of the official image, which has no `spark-submit` on its PATH and no home."""
    home, python = spark_home(major), Path(sys.base_prefix).resolve()
    # Bound, since the node copies an image's layers for each container.
    shown = {f"/opt/spark/{part}": home / part for part in ("bin", "jars", "python")}
    shown |= {} if python == Path("/usr") else {str(python): python}
    env = {"SPARK_HOME": "/opt/spark", "LANG": "C.UTF-8"}
    env["PATH"] = f"/opt/java/openjdk/bin:{python}/bin:/usr/bin:/bin"
    built = node.build_image(
        {
            "/opt/entrypoint.sh": _ENTRYPOINT,
            "/opt/spark/RELEASE": f"Spark {RELEASES[major]}\n",
            "/opt/spark/work-dir/.keep": "",
            "/etc/passwd": "root:x:0:0::/root:/bin/sh\nspark:x:185:185::/nonexistent:/bin/sh\n",
            "/etc/group": "root:x:0:\nspark:x:185:\n",
        },
        base=node.bare_java_image(java_home(JDKS[major]), env, shown),
        entrypoint=["/opt/entrypoint.sh"],
        user="spark",
        working_dir="/opt/spark/work-dir",
    )
    node.publish_image(image_name(major), like=built)
