"""A real control plane with the process node: needs neither Docker nor root."""

from __future__ import annotations

import contextlib
import functools
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

from devenv import images, spark
from devenv.cluster.base import Cluster
from devenv.cluster.control_plane import ControlPlane
from devenv.cluster.folders import log_folder, scratch_folder
from devenv.node.controls import NodeControls
from devenv.processes import Process
from devenv.tools import ROOT, MissingTool, busybox, java_home, program
from devenv.waiting import wait_for

# These would try for ever to publish loopback addresses, which the API refuses.
_CONTROLLERS = "--controllers=*,-endpoints-controller,-endpointslice-controller"


class EmbeddedCluster(Cluster):
    kind_name = "embedded"

    @property
    def node(self) -> NodeControls:
        return NodeControls(self.folder / "node")

    @functools.cached_property
    def operator_image(self) -> str:
        """Of this checkout, which need not be the one that started a shared cluster."""
        if not any((ROOT / "link/jvmpods_link/sidecar/agent").glob("*.jar")):
            raise MissingTool("The sidecar's JARs are not built: run `make setup`")
        return self.node.operator_image(ROOT)

    def java_image(self, version: int = 21) -> str:
        if version == 8:  # Only slow tests install that JDK.
            self.node.add_java_image(images.JAVA[version], java_home(version))
        return images.JAVA[version]

    def spark_image(self, major: int = 4) -> str:
        self.node.publish_image(spark.image_name(major), like=spark.add_image(self.node, major))
        return spark.image_name(major)

    def require_busybox(self) -> None:
        if busybox() is None:
            raise unittest.SkipTest("`make setup` found no static BusyBox for this machine")

    def service_address(self, namespace: str, name: str, port: int) -> str:
        return self.node.forward(namespace, name, port)

    def path_on_node(self, host_folder: Path) -> str:
        return str(host_folder)

    def pod_log(self, namespace: str, pod: str, container: str, *, previous: bool = False) -> str:
        """Unlike a kubelet's, these logs outlive their pod; and they are empty before it starts."""
        name = f"{container}.previous.log" if previous else f"{container}.log"
        try:
            return (log_folder(self.folder) / "pods" / namespace / pod / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def delete_namespace(self, name: str) -> None:
        super().delete_namespace(name)
        self.node.recover(name)  # A lost pod would hold up the deletion for ever.


@contextlib.contextmanager
def start_embedded_cluster() -> Iterator[EmbeddedCluster]:
    if problem := sandbox_problem():
        raise RuntimeError(
            f"The embedded cluster needs bubblewrap and unprivileged user namespaces, but: {problem}\n"
            "Ubuntu 24.04 restricts them with the sysctl kernel.apparmor_restrict_unprivileged_userns. "
            "Lift that, or install Docker and kind and leave JVMPODS_CLUSTER unset."
        )
    with scratch_folder() as folder:
        logs = log_folder(folder)
        with (
            ControlPlane(folder / "control-plane", logs, controller_flags=[_CONTROLLERS]) as plane,
            contextlib.closing(EmbeddedCluster(plane.kubeconfig, folder)) as cluster,
        ):
            command = [sys.executable, "-m", "devenv.node", plane.kubeconfig, folder / "node", logs]
            with Process(command, log=logs / "node.log", cwd=ROOT) as node:
                wait_for(lambda: node.check_running() or cluster.node.started_at(), "the process node")
                yield cluster


def sandbox_problem() -> str | None:
    """Return why the process node cannot run on this machine, if it cannot."""
    trial = ["--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    try:
        done = subprocess.run([program("bwrap"), *trial], capture_output=True, text=True)
    except MissingTool as error:
        return str(error)
    return f"{done.stderr.strip()} (exit code {done.returncode})" if done.returncode else None
