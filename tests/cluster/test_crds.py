"""The CRDs, as the real API server applies them."""

import json

import pytest

from devenv.cluster.api import ApiError
from devenv.jvm_tasks import manifest
from devenv.release import CHART, apply_crds
from devenv.tools import ROOT
from jvmpods_api import crd
from jvmpods_api.models import PoolSpec, PoolStatus, TaskSpec, TaskStatus

TASKS = "jvmtasks.jvmpods.dev"
MODELS = {"JvmTask": (TaskSpec, TaskStatus), "JvmPool": (PoolSpec, PoolStatus)}


@pytest.fixture
def task(cluster, namespace):
    apply_crds(cluster)
    return cluster.create(manifest(), namespace)["metadata"]["name"]


@pytest.mark.parametrize("folder", [ROOT / "crds", CHART / "files" / "crds"], ids=["crds", "chart"])
def test_the_files_are_what_make_crds_generates(folder):
    generated = {name: crd.render(definition) for name, definition in crd.definitions().items()}
    assert {path.name: path.read_text() for path in folder.glob("*.yaml")} == generated


def test_the_spec_is_immutable(cluster, namespace, task):
    for change in ({"secretHash": "f" * 64}, {"pod": {"template": {"spec": {"hostNetwork": True}}}}):
        with pytest.raises(ApiError, match="immutable"):
            cluster.patch(TASKS, task, {"spec": change}, namespace)


def test_a_terminal_phase_is_final(cluster, namespace, task):
    cluster.patch(
        TASKS, task, {"status": {"phase": "Failed", "reason": "PodLost"}}, namespace, subresource="status"
    )
    for phase in ("Succeeded", "Pending", None):
        with pytest.raises(ApiError, match="are final"):
            cluster.patch(TASKS, task, {"status": {"phase": phase}}, namespace, subresource="status")
    header, row = cluster.kubectl("get", "jt", "-n", namespace).splitlines()
    assert header.split() == ["NAME", "DAG", "TASK", "PHASE", "REASON", "START", "POD", "AGE"]
    assert row.split()[:3] == [task, "Failed", "PodLost"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"purpose": "Task"}, "needs instance"), ({"secretHash": "plain"}, "should match")],
)
def test_an_invalid_spec_is_refused(cluster, namespace, task, fields, words):
    with pytest.raises(ApiError, match=words):
        cluster.create(manifest(**fields), namespace)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/data/v1alpha1").glob("*.json")), ids=lambda path: path.stem
)
def test_objects_stored_by_the_first_release_open_whole(cluster, namespace, task, path):
    stored = json.loads(path.read_text())
    made = cluster.create(stored, namespace)
    kind, name = f"{stored['kind']}.jvmpods.dev", made["metadata"]["name"]
    served = cluster.patch(kind, name, {"status": stored["status"]}, namespace, subresource="status")
    for part, model in zip(("spec", "status"), MODELS[stored["kind"]], strict=True):
        assert stored[part].items() <= served[part].items()
        assert stored[part].keys() <= model.model_validate(served[part]).dump().keys()
