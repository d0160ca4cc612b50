"""A finished job's pod gives back what the real API server lets it, under the operator's own rights."""

import asyncio

import pytest

from devenv.release import temporary_release
from jvmpods_api.kube.credentials import load_credentials
from jvmpods_operator.controllers.shrink import shrink
from jvmpods_operator.kube.client import Api
from jvmpods_operator.objects import Pod

LARGE = {"cpu": "2", "memory": "4Gi"}
LEAST = {"cpu": "10m", "memory": "64Mi"}
BURSTABLE = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}


def exactly(amounts):
    return {"requests": amounts, "limits": amounts}


@pytest.fixture(scope="module")
def release(cluster):
    with temporary_release(cluster, {"replicas": 0}) as installed:
        yield installed


@pytest.fixture
def shrunk(cluster, release, request):
    """The pod is on no node, so the test says what a kubelet would."""

    def run(task, sidecar=BURSTABLE, *, node_can=True, limit_range=None, **spec):
        namespace, name = release.namespace, f"pod-{len(cluster.list('Pod', release.namespace))}"
        if limit_range:
            limits = {"limits": [{"type": "Container", **limit_range}]}
            head = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}}
            cluster.create({**head, "spec": limits}, namespace)
            request.addfinalizer(lambda: cluster.delete("LimitRange", name, namespace))
        sizes = {"task": task, "sidecar": sidecar}
        spec["containers"] = [{"name": key, "image": "x", "resources": size} for key, size in sizes.items()]
        spec |= {"restartPolicy": "Never", "schedulerName": "none"}
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}, namespace
        )
        states = [
            {"name": "sidecar", "state": {"running": {}}, "resources": sidecar if node_can else None},
            {"name": "task", "state": {"terminated": {"exitCode": 0}}},
        ]
        status = {"status": {"phase": "Running", "containerStatuses": states}}
        pod = Pod(cluster.patch("Pod", name, status, namespace, subresource="status"))

        async def as_the_operator():
            kubeconfig = str(cluster.kubeconfig_for(namespace, release.name))
            api = Api(load_credentials(kubeconfig, None, strict_tls=True))
            try:
                await shrink(api, pod)
            finally:
                await api.close()

        asyncio.run(as_the_operator())
        after = cluster.get("Pod", name, namespace)
        assert Pod(after).memory_limits == pod.memory_limits, "A diagnosis names the limit that the JVM had"
        assert after["spec"]["containers"][1]["resources"] == sidecar
        return after["spec"]["containers"][0]["resources"]

    return run


@pytest.mark.parametrize(
    ("task", "sidecar", "expected"),
    [
        (exactly(LARGE), BURSTABLE, exactly(LEAST)),
        (exactly(LARGE), exactly(BURSTABLE["limits"]), exactly(LEAST)),
        ({"requests": {"cpu": "1m", "memory": "1Gi"}}, BURSTABLE, {"requests": {**LEAST, "cpu": "1m"}}),
        ({**BURSTABLE, "limits": LARGE}, exactly(LEAST), {"requests": LEAST, "limits": LARGE}),
        ({}, {}, {}),
    ],
    ids=["burstable", "guaranteed", "no limits", "must stay burstable", "best effort"],
)
def test_each_qos_class(shrunk, task, sidecar, expected):
    assert shrunk(task, sidecar) == expected


def test_down_to_a_limit_ranges_minimum(shrunk):
    minimum = {"cpu": "50m", "memory": "100Mi"}
    assert shrunk(exactly(LARGE), limit_range={"min": minimum}) == exactly(minimum)


def test_memory_that_a_volume_may_hold_is_kept(shrunk):
    volumes = [{"name": "v", "emptyDir": {"medium": "Memory"}}]
    assert shrunk(exactly(LARGE), volumes=volumes) == exactly({**LARGE, "cpu": "10m"})


def test_a_cluster_that_cannot_resize_keeps_the_pod_as_it_is(shrunk):
    assert shrunk(exactly(LARGE), node_can=False) == exactly(LARGE)
