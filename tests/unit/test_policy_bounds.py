"""`policy.images` and `policy.maxResources`. The sidecar's limits are 1 CPU and 128Mi."""

import pytest

from devenv.policies import TEAM, recipe, spec, task, volume
from jvmpods_api.pod.merge import merge
from tests.unit.test_policy import verdict

MOST = {"max_resources": {"memory": "1Gi", "nvidia.com/gpu": 1, "cpu": None}}


def memory(limit, **fields):
    return {"resources": {"limits": {"memory": limit}}, **fields}


def beside(kind, limit, **fields):
    return merge(task(**memory("512Mi")), spec(**{kind: [memory(limit, name="other", image="i", **fields)]}))


@pytest.mark.parametrize(
    "template",
    [
        task(image="other/app"),
        spec(containers=[{"name": "more", "image": "other/app"}]),
        spec(initContainers=[{"name": "first", "image": "other/app"}]),
        volume(image={"reference": "other/app"}),
    ],
)
def test_each_image_of_a_pod_must_be_allowed(template):
    ours = task(image="team/app:1")
    assert verdict(recipe(ours, imageHasShell=False), images=["team/*"]) is None
    refusal = verdict(recipe(merge(ours, template)), TEAM, images=["team/*"])
    assert "PolicyRefused: Pods in team may not use the image other/app" in refusal
    assert "taskNamespaces.team.images" in refusal


def test_by_default_a_pod_may_have_any_size():
    assert verdict(recipe(task(**memory("1Pi")))) is None


@pytest.mark.parametrize("template", [task(**memory("896Mi")), beside("initContainers", "1Gi")])
def test_a_pod_may_have_exactly_the_most(template):
    assert verdict(recipe(template, imageHasShell=False), **MOST) is None


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (task(**memory("897Mi")), "1025Mi of memory: the most is 1Gi"),
        (task(**memory(2**30)), "1152Mi of memory"),
        (task(resources={"requests": {"memory": "1Mi"}}), "(task) without a limit of memory"),
        (task(**memory("0")), "(task) without a limit of memory"),
        (beside("containers", None), "(other) without a limit"),
        (beside("initContainers", None), "(other) without a limit"),
        (beside("containers", "512Mi"), "1152Mi of memory"),
        (beside("initContainers", "2Gi"), "2048Mi of memory"),
        (beside("initContainers", "512Mi", restartPolicy="Always"), "1152Mi of memory"),
        (merge(task(**memory("1Mi")), spec(**memory("2Gi"))), "2048Mi of memory"),
        (task(resources={"limits": {"memory": "1Mi", "nvidia.com/gpu": 2}}), "2 of nvidia.com/gpu"),
    ],
)
def test_a_pod_cannot_slip_past_the_most(template, words):
    refusal = verdict(recipe(template), **MOST)
    assert refusal.startswith("PolicyRefused")
    assert words in refusal
    assert "policy.maxResources." in refusal


def test_a_limit_that_is_no_quantity_is_refused():
    assert verdict(recipe(beside("containers", "-1Gi")), **MOST).startswith("InvalidSpec")


def test_a_tag_admits_no_digest_and_the_cure_outlasts_the_next_push():
    pinned = recipe(task(image=f"team/orders:1.4@sha256:{'a' * 64}"))
    assert '["team/orders:1.4","team/orders:1.4@*"]' in verdict(pinned, images=["team/orders:1.4"])
    assert [verdict(pinned, images=[pattern]) for pattern in ("team/orders:1.4@*", "team/*")] == [None, None]
