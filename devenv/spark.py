"""Real Spark, from PyPI's `pyspark`, and an image of it for the process node."""

from __future__ import annotations

import fcntl
import sys
from pathlib import Path

from devenv import oci
from devenv.node.controls import NodeControls
from devenv.tools import TOOLS, java_home
from devenv.uv import uv

RELEASES = {4: "4.3.0", 3: "3.5.10"}
JDKS = {4: 21, 3: 17}
_PROVIDER = "6.3.4"
_LINEAGE = ("2.20.3", "1.56.0")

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
    """Each release takes about 500 MB."""
    return _installed(f"spark-{RELEASES[major]}", f"pyspark=={RELEASES[major]}") / "pyspark"


def spark_provider() -> Path:
    """Return a folder for PYTHONPATH that has `SparkSubmitOperator`."""
    return _installed(f"spark-provider-{_PROVIDER}", f"apache-airflow-providers-apache-spark=={_PROVIDER}")


def lineage_provider() -> Path:
    """The same for OpenLineage's, whose plugin every other test and benchmark would load from .venv."""
    provider, client = _LINEAGE
    parts = (f"openlineage-{part}=={client}" for part in ("python", "integration-common", "sql"))
    return _installed(
        f"lineage-{provider}-{client}", f"apache-airflow-providers-openlineage=={provider}", *parts
    )


def _installed(name: str, *requirements: str) -> Path:
    """On first use, and without their dependencies."""
    folder = (TOOLS / "cache").resolve() / name
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := folder / "complete").exists():
            options = ["--no-config", "--no-deps", "--python", sys.executable]
            uv("pip", "install", *options, "--target", folder, *requirements)
            done.touch()
    return folder


def add_image(node: NodeControls, major: int, files: oci.Files | None = None) -> str:
    """Return its name. Like the official image, it has no `spark-submit` on its PATH and no home."""
    home, python = spark_home(major), Path(sys.base_prefix).resolve()
    # Bound, since the node copies an image's layers for each container.
    shown = {f"/opt/spark/{part}": home / part for part in ("bin", "jars", "python")}
    shown |= {} if python == Path("/usr") else {str(python): python}
    env = {"SPARK_HOME": "/opt/spark", "LANG": "C.UTF-8"}
    env["PATH"] = f"/opt/java/openjdk/bin:{python}/bin:/usr/bin:/bin"
    return node.build_image(
        {
            "/opt/entrypoint.sh": _ENTRYPOINT,
            "/opt/spark/RELEASE": f"Spark {RELEASES[major]}\n",
            "/opt/spark/work-dir/.keep": "",
            "/etc/passwd": "root:x:0:0::/root:/bin/sh\nspark:x:185:185::/nonexistent:/bin/sh\n",
            "/etc/group": "root:x:0:\nspark:x:185:\n",
            **(files or {}),
        },
        base=node.bare_java_image(java_home(JDKS[major]), env, shown),
        entrypoint=["/opt/entrypoint.sh"],
        user="spark",
        working_dir="/opt/spark/work-dir",
    )
