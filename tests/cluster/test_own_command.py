"""The process node runs an image as it is shipped. tests/vm/test_own_command.py asks a kubelet the same."""

from pathlib import Path

from tests.cluster.own_commands import CASES, answers
from tests.cluster.test_node import Pods


def test_an_images_command_user_folder_variables_and_root(cluster, namespace, registry):
    assert answers(cluster, namespace, registry) == {name: case.answer for name, case in CASES.items()}


def test_a_private_image_needs_its_pull_secret(cluster, namespace, registry):
    pods = Pods(cluster, namespace)
    pods.start("private", {"name": "main", "image": registry.push("private:1", cmd=["true"])})
    pods.event("private", "no basic auth credentials")


def test_each_container_writes_to_a_root_of_its_own(cluster, namespace):
    """The copy has no device, since the content of one may have no end."""
    script = "#!/bin/sh\ncat /app/setting; echo changed > /app/setting; [ ! -e /app/device ]"
    files = {"/app/run": script, "/app/setting": "built", "/app/device": Path("/dev/null")}
    image = cluster.node.build_image(files, cmd=["/app/run"])
    pods = Pods(cluster, namespace)
    for name in ("first", "second"):
        pods.start(name, {"name": "main", "image": image})
        assert (pods.ended(name)["phase"], pods.log(name)) == ("Succeeded", "built")
