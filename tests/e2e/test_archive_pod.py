"""An archive comes from a pod of its own, and never gives a task other code than its JARs have."""

import hashlib
import os

import pytest

from devenv import rules
from devenv.java import compile_classes, write_jar
from devenv.probe import steps
from devenv.release import WITH_ARCHIVES
from devenv.site import start_record
from devenv.waiting import wait_for
from jvmpods_link.protocol.class_list import CLASS_LIST_PATH, LINKED_PATHS_PATH, MAX_CLASS_LIST_SIZE
from jvmpods_link.protocol.constants import (
    ARCHIVE_HEADER,
    ARCHIVE_PATH,
    IMAGE_STAMP_HEADER,
    INPUTS_HEADER,
    TOKEN_AUDIENCE,
    Role,
)
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from tests.e2e.test_class_archives import first_of_its_recipe, made

VALUES = {**WITH_ARCHIVES, "policy": {"claims": ["test-*"]}}
MAIN = """class Main { public static void main(String[] args) throws Exception {
  System.out.println(Class.forName("Dep").getDeclaredConstructor().newInstance());
} }"""


def archive_pods(site):
    return site.cluster.list("Pod", site.namespace, labels="jvmpods.dev/role=archive")


def on_a_claim(site, folder, name):
    site.cluster.claim(site.namespace, name, folder)
    mounts = [{"name": "app", "mountPath": "/app"}]
    volumes = [{"name": "app", "persistentVolumeClaim": {"claimName": name}}]
    return {"volumes": volumes, "containers": [{"name": "task", "volumeMounts": mounts}]}


def test_a_tasks_pod_can_send_names_of_classes_and_nothing_else(module_site):
    site, task = (
        module_site,
        module_site.start([steps.log("running"), steps.wait_for_variable("listed")], env={"RECIPE": "names"}),
    )
    task.wait_for_log("running")
    bound = {"apiVersion": "v1", "kind": "Pod", "name": site.pod_of(task)}
    path = f"/api/v1/namespaces/{site.namespace}/serviceaccounts/default/token"
    reply = site.cluster.request(
        "POST", path, {"spec": {"audiences": [TOKEN_AUDIENCE], "boundObjectRef": bound}}
    )
    ca = site.cluster.get("ConfigMap", "jvmpods-ca", site.namespace)["data"]["ca.crt"]
    address = RelayAddress(
        site.kwargs()["relay_url"], Role.SIDECAR, lambda: ca, lambda: reply["status"]["token"]
    )

    def put(target, body, size=None):
        hashes = dict.fromkeys(
            [ARCHIVE_HEADER, IMAGE_STAMP_HEADER, INPUTS_HEADER], hashlib.sha256(body).hexdigest()
        )
        with Client(address) as client:
            try:
                return client.request(
                    "PUT", target, {**hashes, "Content-Length": str(size or len(body))}, [body]
                ).status
            except Refused as refusal:
                return refusal.status

    assert [put(ARCHIVE_PATH, b"code"), put(LINKED_PATHS_PATH, b"/a.jar\n")] == [403, 403]
    assert put(CLASS_LIST_PATH, b"Main source: /tmp/own.jar\n") == 422
    assert put(CLASS_LIST_PATH, b"Main\n", MAX_CLASS_LIST_SIZE + 1) == 413
    assert [put(CLASS_LIST_PATH, b"Main\n") for _ in range(2)] == [204, 403]
    assert put(ARCHIVE_PATH, b"code") == 403
    before = made(site)
    site.variables["listed"] = "yes"
    wait_for(lambda: made(site) > before and not archive_pods(site), "the archive, and its pod to go")


@pytest.mark.slow
def test_a_manifests_jar_that_is_replaced_on_a_volume_gets_a_new_archive(module_site, tmp_path):
    def deploy(version):
        source = f'class Dep {{ public String toString() {{ return "{version}"; }} }}'
        os.utime(write_jar(tmp_path / "app/dep.jar", compile_classes(source)), (1e9, 1e9))

    def start():
        return module_site.start_job(tmp_path, f"jar='image:/app/job.jar', pod_template={{'spec': {spec}}}")

    write_jar(tmp_path / "app/job.jar", compile_classes(MAIN), "Main-Class: Main\nClass-Path: dep.jar\n")
    spec = on_a_claim(module_site, tmp_path / "app", "test-replaced")
    for version in ("v1", "v2"):
        deploy(version)
        assert first_of_its_recipe(module_site, start).events("task.stdout") == [version]
        later = start().wait()
        assert (later.events("task.stdout"), start_record(later)["class_archive"]) == ([version], True)


def test_it_runs_none_of_the_templates_containers_and_is_deleted(module_site, tmp_path):
    (tmp_path / "app").mkdir()
    spec = on_a_claim(module_site, tmp_path / "app", "test-counted")
    counter = {**spec["containers"][0], "image": module_site.cluster.java_image()}
    counter["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    counter["command"] = ["sh", "-c", "echo ran >>/app/runs"]
    spec["initContainers"] = [{**counter, "name": "first"}]
    spec["containers"].append({**counter, "name": "beside"})
    first_of_its_recipe(module_site, lambda: module_site.start(pod_template={"spec": spec}))
    wait_for(lambda: not archive_pods(module_site), "its pod to go")
    assert (tmp_path / "app/runs").read_text() == "ran\n" * 2


@pytest.mark.slow
def test_it_gives_its_quota_to_a_task(module_site, tmp_path):
    site, image = module_site, "tests.invalid/only-once:1"
    site.cluster.node.publish_image(image, like=site.cluster.java_image())
    wait_for(lambda: not site.release.task_pods(), "an empty namespace")
    with rules.quota(site.release, pods=2):
        site.run(image=image)
        (pod,) = wait_for(lambda: archive_pods(site), "the archive's pod")
        assert site.run(env={"RECIPE": "next"}).state == "success"
        assert pod["metadata"]["name"] not in [each["metadata"]["name"] for each in archive_pods(site)]
