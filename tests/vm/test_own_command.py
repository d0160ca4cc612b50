"""An image as it is shipped, pulled by containerd from a registry with a password."""

import pytest

from devenv import oci
from devenv.java import compile_classes
from devenv.registry import OCI, Registry
from devenv.release import temporary_release
from devenv.vm import images, store
from devenv.vm.guest import HOST_ADDRESS
from tests.cluster.own_commands import CASES, answers
from tests.vm.conftest import _VALUES

pytestmark = pytest.mark.slow

SHOW = """
import java.nio.file.*;
class Show {
  public static void main(String[] args) throws Exception {
    Path file = Files.createFile(Path.of("/var/tmp/new"));
    System.out.println(String.join(" ", args) + " " + Files.getAttribute(file, "unix:uid") + " "
        + System.getProperty("user.dir") + " " + System.getProperty("edition"));
  }
}"""


@pytest.fixture(scope="module")
def registry(cluster, tmp_path_factory):
    """At the same address for the worker and for the guest."""
    with (
        Registry(tmp_path_factory.mktemp("registry")) as started,
        cluster.guest.relay(started.port, f"{HOST_ADDRESS}:{started.port}"),
    ):
        yield started


@pytest.fixture(scope="module")
def release(cluster):
    """In a namespace that does not demand `restricted`, under which a command would lose its user."""
    with temporary_release(cluster, _VALUES) as installed:
        yield installed


def test_a_kubelet_gives_an_image_what_the_process_node_does(cluster, namespace, registry):
    found = answers(cluster, namespace, registry, 30 * cluster.time_scale)
    assert found == {name: case.answer for name, case in CASES.items()}


def test_an_image_with_no_shell_runs_by_its_name_alone(site, registry, tmp_path):
    config, layers = store.read_image(images.build_stand_ins()[images.JRE_NO_SHELL], images.JRE_NO_SHELL)
    own = oci.build({f"/app/{name}": data for name, data in compile_classes(SHOW).items()}, base=None)
    command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dedition=1.4", "-cp", ".", "Show"]
    settings = {"Entrypoint": command, "Cmd": ["unused"], "User": "1234", "WorkingDir": "/app"}
    described = {
        **own.config,
        "config": config["config"] | settings,
        "rootfs": {"type": "layers", "diff_ids": [*config["rootfs"]["diff_ids"], oci.digest(own.layer)]},
    }
    uncompressed = {**OCI, "layer": OCI["layer"].removesuffix("+gzip")}
    registry.push_layers("orders:1.4", described, [*layers, own.layer], uncompressed)
    site.cluster.create(registry.pull_secret("allowed-registry"), site.namespace)
    site.airflow.api.connections["registry"] = registry.connection
    task = site.start_job(
        tmp_path,
        f"image='{registry.address}/orders:1.4', registry_conn_id='registry', args=['north']",
        pod_template={"spec": {"imagePullSecrets": [{"name": "allowed-registry"}]}},
        jvm_args=[],
    ).wait(60 * site.cluster.time_scale)
    assert (task.state, task.events("task.stdout")) == ("success", ["north 1234 /app 1.4"]), task.describe()
