"""A JvmTask or JvmPool gets no pod that the chart's policy forbids."""

import pytest

from devenv.jvm_tasks import manifest
from devenv.site import assert_failed
from devenv.waiting import wait_for
from jvmpods_api.models import PodRecipe

TASKS = "jvmtasks.jvmpods.dev"
VALUES = {"workerGraceSeconds": 300}


def volume(**source):
    return {"pod_template": {"spec": {"volumes": [{"name": "v", **source}]}}}


def container(name="task", **fields):
    return {"pod_template": {"spec": {"containers": [{"name": name, **fields}]}}}


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        ({"service_account": "deployer"}, "policy.serviceAccounts"),
        ({"service_account": "jvmpods"}, "never use the operator's own service account"),
        (volume(secret={"secretName": "database"}), "policy.secrets"),
        (container(envFrom=[{"secretRef": {"name": "jvmpods-ca"}}]), "never use the operator's own Secret"),
        (volume(persistentVolumeClaim={"claimName": "data-postgresql-0"}), '"data-postgresql-0"]'),
        (volume(hostPath={"path": "/srv"}), "policy.hostAccess"),
        (volume(nfs={"server": "nfs", "path": "/"}), "policy.volumeTypes"),
        (container(securityContext={"privileged": True}), "policy.privileged"),
    ],
)
def test_a_task_gets_no_more_rights_than_the_chart_allows(site, kwargs, words):
    task = site.start(retries_left=True, **kwargs)
    assert_failed(task, "PolicyRefused", words, retried=False)
    assert site.pods_of(task) == []


def test_a_hand_made_jvm_task_cannot_touch_the_sidecar_and_fails_without_harming_others(site):
    def mounting(name):
        return {
            "containers": [
                {"name": "task", "image": "x", "volumeMounts": [{"name": name, "mountPath": "/t"}]}
            ]
        }

    faults = {
        "shareProcessNamespace": manifest(spec={"shareProcessNamespace": True}),
        "container sidecar": manifest(spec={"containers": [{"name": "sidecar", "image": "x"}]}),
        "jvmpods-trust belongs to jvmpods": manifest(spec=mounting("jvmpods-trust")),
        "must be a list": manifest(spec={"containers": "none"}),
        "speaks protocol 99": manifest(protocol=99),
    }
    for words, body in faults.items():
        name = site.cluster.create(body, site.namespace)["metadata"]["name"]
        status = wait_for(
            lambda name=name: site.cluster.get(TASKS, name, site.namespace).get("status"), "a verdict"
        )
        assert (status["phase"], status["retryable"], status.get("podName")) == ("Failed", False, None)
        assert words in status["message"]
    site.run()


@pytest.mark.parametrize("kind", ["JvmTask", "JvmPool"])
def test_a_recipe_that_changes_after_its_first_pod_is_checked_again(module_site, kind):
    """The CRD's `self == oldSelf` does not see a change of key inside a map of unknown fields."""
    site, body = module_site, manifest({"schedulerName": "nobody"})
    cluster, resource = site.cluster, f"{kind}.jvmpods.dev"
    recipe = body["spec"]["pod"]
    recipe["jarVolumes"] = [{"source": {"emptyDir": {}}, "workerPath": "/j"}]
    recipe["jars"] = [{"path": "main.jar", "fingerprint": "6-0", "size": 6, "volume": 0}]
    if kind == "JvmPool":
        body |= {"kind": kind, "spec": {"replicas": 1, "lineage": "0", "pod": recipe}}
        body["metadata"]["name"] = f"warm-{PodRecipe.model_validate(recipe).key}"
    name = cluster.create(body, site.namespace)["metadata"]["name"]
    (first,) = wait_for(site.release.task_pods, "its pod")

    changed = [{"source": {"secret": {"secretName": "database"}}, "workerPath": "/j"}]
    cluster.patch(resource, name, {"spec": {"pod": {"jarVolumes": changed}}}, site.namespace)
    cluster.delete("Pod", first["metadata"]["name"], site.namespace, grace=0)

    def reason():
        return cluster.get(resource, name, site.namespace).get("status", {}).get("reason")

    wait_for(lambda: reason() == "PolicyRefused", "the refusal")
    assert site.release.task_pods() == []
