"""What the chart renders, and what it refuses."""

from __future__ import annotations

import json
import re

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from devenv.cluster.pki import Authority
from devenv.release import CHART
from jvmpods_api import __version__
from jvmpods_api.pod.build import PodSettings
from jvmpods_api.pod.template import TemplateError, check_template
from jvmpods_api.policy.model import Policy
from jvmpods_api.reasons import Reason
from jvmpods_operator.observability import metrics
from jvmpods_operator.settings import Settings, TokenSettings
from tests.chart.rendering import EVERYTHING, NAMESPACE, Refused, of_kind, render, settings_of, template, the

RESTRICTED = {"podSecurity": "restricted"}


@pytest.fixture(scope="module")
def default():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def test_renders_the_same_every_time():
    assert len({template(EVERYTHING) for _ in range(3)}) == 1


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__, "Run `make crds`."


def test_defaults_are_the_operators_own(default):
    assert settings_of(default) == Settings(
        namespace=NAMESPACE,
        pod_name="from the pod",
        pod_ip="from the pod",
        namespaces={NAMESPACE: Policy()},
        pods=PodSettings(sidecar_image="jvmpods:1", relay_url="wss://jvmpods.ops.svc:8443"),
    )


def test_values_reach_the_operator():
    ca = Authority().certificate.decode()
    values = {
        "imagePullPolicy": "Always",
        "imagePullSecrets": ["first", {"name": "second"}],
        "policy": {"secrets": ["db-*"], "hostAccess": True},
        "taskNamespaces": EVERYTHING["taskNamespaces"],
        "sidecar": {"resources": {"limits": {"cpu": None, "memory": "64Mi"}}},
        "sidecarTokens": {"keysUrl": "https://mirror/keys", "proxy": "http://proxy:3128", "ca": ca},
        "warm": {"maxPods": 0},
        "jars": {"maxBundleSize": 5_000_000_000, "cacheSize": "1.5Ti"},
        "workerGraceSeconds": 0.5,
        "ca": {"rotationSeconds": 31_536_000, "overlapSeconds": 2},
        "strictTls": False,
        "logLevel": "debug",
        "runAsUser": 1_000_680_000,
    }
    settings = settings_of(render(values))
    assert settings.namespaces == {
        NAMESPACE: Policy(secrets=["db-*"], host_access=True),
        "team-a": Policy(secrets=["a-*"], pod_security="restricted"),
        "team-b": Policy(),
    }
    assert settings.pods.sidecar_resources["limits"] == {"memory": "64Mi"}
    assert (settings.pods.sidecar_pull_policy, settings.pods.pull_secrets) == ("Always", ["first", "second"])
    assert settings.sidecar_tokens == TokenSettings(
        keys_url="https://mirror/keys", proxy="http://proxy:3128", ca=ca
    )
    assert settings.pods.run_as_user == 1_000_680_000
    assert (settings.max_bundle_size, settings.jar_cache_size) == (5_000_000_000, 3 * 2**39)
    assert (settings.ca_rotation_seconds, settings.ca_overlap_seconds) == (31_536_000, 2)
    assert (settings.max_warm_pods, settings.worker_grace_seconds) == (0, 0.5)
    assert (settings.strict_tls, settings.log_level) == (False, "debug")


@pytest.mark.parametrize(
    ("values", "requested"),
    [
        ({}, "4352Mi"),
        ({"jars": {"cacheSize": "1.5Ti"}}, "1573120Mi"),
        ({"jars": {"cacheSize": "2000k"}}, "258Mi"),
        ({"jars": {"cacheSize": "5G"}}, "5025Mi"),
        ({"jars": {"cacheSize": 5_000_000_000}, "resources": None}, "5025Mi"),
        ({"resources": {"requests": {"ephemeral-storage": "1Gi"}}}, "1Gi"),
        ({"resources": {"limits": {"ephemeral-storage": "1Gi"}}}, None),
    ],
)
def test_the_operator_requests_the_disk_of_its_jar_cache(values, requested):
    (container,) = the(render(values), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["requests"].get("ephemeral-storage") == requested


def test_openshift_can_choose_the_user():
    objects = render({"runAsUser": None})
    assert settings_of(objects).pods.run_as_user is None
    for pod in (the(objects, "Deployment")["spec"]["template"], the(objects, "Pod", "jvmpods-doctor")):
        assert "runAsUser" not in pod["spec"]["securityContext"]


def test_only_the_crds_are_cluster_wide(everything):
    wide = {item["metadata"]["name"] for item in everything if "namespace" not in item["metadata"]}
    assert wide == {"jvmtasks.jvmpods.dev", "jvmpools.jvmpods.dev"}
    assert not of_kind(render({"crds": {"install": False}}), "CustomResourceDefinition")


def test_extras_are_off_by_default(default, everything):
    extras = {item["kind"] for item in everything} - {item["kind"] for item in default}
    assert extras == {"NetworkPolicy", "ServiceMonitor", "PrometheusRule"}
    assert [item["metadata"]["name"] for item in of_kind(default, "ConfigMap")] == ["jvmpods-ca"]


def test_common_labels_are_on_every_object(everything):
    assert {item["metadata"]["labels"].get("team") for item in everything} == {"data"}


def test_a_lone_replica_has_no_disruption_budget(default):
    assert the(default, "Deployment")["spec"]["replicas"] == 2
    assert the(default, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    assert not of_kind(render({"replicas": 1}), "PodDisruptionBudget")


def test_only_the_operator_can_join_the_service(default):
    selector = the(default, "Service")["spec"]["selector"]
    assert selector.items() <= the(default, "Deployment")["spec"]["template"]["metadata"]["labels"].items()
    assert not selector.items() <= the(default, "Pod", "jvmpods-doctor")["metadata"]["labels"].items()
    with pytest.raises(TemplateError, match="owns the prefix"):
        check_template({"metadata": {"labels": selector}})


def test_placement_and_pull_secrets_hold_for_operator_and_doctor(everything):
    operator = the(everything, "Deployment")["spec"]["template"]["spec"]
    for spec in (operator, the(everything, "Pod", "jvmpods-doctor")["spec"]):
        assert spec["imagePullSecrets"] == [{"name": "first"}, {"name": "second"}]
        for key in ("nodeSelector", "tolerations", "priorityClassName"):
            assert spec[key] == EVERYTHING[key]
    (spread,) = operator["topologySpreadConstraints"]
    assert spread["labelSelector"] == the(everything, "Deployment")["spec"]["selector"]


def test_the_longest_release_name_gives_valid_names():
    objects = render(EVERYTHING, release="a" * 53)
    assert max(len(item["metadata"]["name"]) for item in of_kind(objects, "Service")) <= 63
    keys = [(item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]) for item in objects]
    assert len(set(keys)) == len(keys)


def test_the_doctor_checks_each_namespace_and_is_a_sync_hook_on_request(default, everything):
    notes = [pod["metadata"]["annotations"] for pod in of_kind(everything, "Pod")]
    checked = [json.loads(note["jvmpods.dev/kwargs"])["namespace"] for note in notes]
    assert {json.loads(note["jvmpods.dev/kwargs"])["image"] for note in notes} == {"jvmpods:1"}
    assert sorted(checked) == [NAMESPACE, "team-a", "team-b"]
    assert {(note["helm.sh/hook"], note["argocd.argoproj.io/hook"]) for note in notes} == {
        ("test", "PostSync")
    }
    assert "argocd.argoproj.io/hook" not in the(default, "Pod", "jvmpods-doctor")["metadata"]["annotations"]


def test_network_policy_admits_those_who_dial_the_relay(everything):
    relay, scrape = the(everything, "NetworkPolicy")["spec"]["ingress"]
    standby, doctor, tasks, airflow, further = relay["from"]
    assert standby["podSelector"] == the(everything, "Deployment")["spec"]["selector"]
    doctor_labels = the(everything, "Pod", "jvmpods-doctor")["metadata"]["labels"]
    assert doctor["podSelector"]["matchLabels"].items() <= doctor_labels.items()
    assert tasks["namespaceSelector"]["matchExpressions"][0]["values"] == [NAMESPACE, "team-a", "team-b"]
    assert airflow["namespaceSelector"]["matchExpressions"][0]["values"] == ["a", NAMESPACE]
    assert [further] == EVERYTHING["networkPolicy"]["relayFrom"]
    assert scrape["from"] == EVERYTHING["networkPolicy"]["metricsFrom"]
    task_policy = the(everything, "NetworkPolicy", "jvmpods-tasks", "team-a")["spec"]
    assert (task_policy["policyTypes"], task_policy.get("ingress")) == (["Ingress", "Egress"], None)
    assert [rule["ports"][0]["port"] for rule in task_policy["egress"]] == [8443, 53, 5432]


def test_the_service_monitor_selects_the_metrics_service_alone(everything):
    monitor = the(everything, "ServiceMonitor")["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    (service,) = [
        item for item in of_kind(everything, "Service") if wanted <= item["metadata"]["labels"].items()
    ]
    assert service["spec"].get("type", "ClusterIP") == "ClusterIP"
    assert [port["name"] for port in service["spec"]["ports"]] == [monitor["endpoints"][0]["port"]]


def test_alerts_and_dashboard_ask_for_series_that_exist(everything):
    suffixes = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_count", "_sum"]}
    labels = {
        metric._name + suffix: {*metric._labelnames, "namespace"}
        for metric in vars(metrics).values()
        if isinstance(metric, MetricWrapperBase)
        for suffix in suffixes[metric._type]
    }
    (group,) = the(everything, "PrometheusRule")["spec"]["groups"]
    dashboard = json.loads(the(everything, "ConfigMap", "jvmpods-dashboard")["data"]["jvmpods.json"])
    queries = [*group["rules"], *(target for panel in dashboard["panels"] for target in panel["targets"])]
    for query in queries:
        selectors = re.findall(r"(jvmpods_\w+)(\{[^}]*\})?", query["expr"])
        assert selectors
        for name, selector in selectors:
            matchers = dict(re.findall(r'(\w+)[=!~]+"([^"]*)"', selector))
            assert matchers.keys() <= labels[name]
            assert matchers["namespace"] in (NAMESPACE, "$namespace")
            assert set(re.findall(r"\w+", matchers.get("reason", ""))) <= set(Reason)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": ""}, "Set the value `image`"),
        ({"image": {"repository": "jvmpods"}}, "/image"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"replicas": "two"}, "/replicas"),
        ({"policy": {"secret": ["db"]}}, "'secret'"),
        ({"policy": {"secrets": "db"}}, "/policy/secrets"),
        ({"policy": {"podSecurity": "privileged"}}, "/policy/podSecurity"),
        ({"policy": {**RESTRICTED, "hostAccess": True}}, "policy.hostAccess is an exception"),
        ({"policy": {**RESTRICTED, "volumeTypes": ["e*", "nfs"]}}, "policy.volumeTypes lists nfs"),
        ({"taskNamespaces": {"a": {**RESTRICTED, "privileged": True}}}, "taskNamespaces.a.privileged is"),
        ({"sidecarTokens": {"keysUrl": "http://mirror"}}, "/sidecarTokens/keysUrl"),
        ({"sidecarTokens": {"proxy": "http://me:secret@proxy"}}, "/sidecarTokens/proxy"),
        ({"sidecarTokens": {"ca": "/etc/ca.crt"}}, "/sidecarTokens/ca"),
        ({"sidecarTokens": {"tokenReview": True, "proxy": "http://proxy"}}, "proxy would have no effect"),
        ({"taskNamespaces": ["team-a"]}, "/taskNamespaces"),
        ({"taskNamespaces": {"Team_A": {}}}, "Team_A"),
        ({"taskNamespaces": {"team-a": {"hostPath": True}}}, "hostPath"),
        ({"taskNamespaces": {NAMESPACE: {}}}, "the release's own namespace"),
        ({"airflow": {"serviceAccounts": ["airflow:worker"]}}, "/airflow/serviceAccounts/0"),
        ({"jars": {"cacheSize": "4GB"}}, "/jars/cacheSize"),
        ({"sidecar": {"resources": {"limit": {"cpu": 1}}}}, "'limit'"),
        ({"sidecar": {"resources": {"limits": {"memory": "64MB"}}}}, "/sidecar/resources/limits/memory"),
        ({"ca": {"overlapSeconds": 0}}, "/ca/overlapSeconds"),
        ({"runAsUser": 0}, "/runAsUser"),
        ({"podLabels": {"jvmpods.dev/role": "busy"}}, "jvmpods.dev/role"),
        ({"podAnnotations": {"scrape": True}}, "/podAnnotations/scrape"),
        ({"networkPolicy": {"restrictTaskEgress": True}}, "needs networkPolicy.enabled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_by_name(values, words):
    with pytest.raises(Refused, match=re.escape(words)):
        template(values)
