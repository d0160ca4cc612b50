"""What the chart adds to a namespace with `spark`. tests/spark/ runs Spark under it."""

import re

import pytest

from jvmpods.spark.submission import DRIVER_PORTS
from jvmpods_api import names
from tests.chart.rendering import Refused, of_kind, render, settings_of, template, the

SPARK = {"taskNamespaces": {"spark": {"spark": True, "sparkServiceAccounts": ["lake"]}, "plain": None}}
API_SERVER = [{"to": [{"ipBlock": {"cidr": "192.0.2.1/32"}}], "ports": [{"port": 6443}]}]
NETWORK = {"enabled": True, "restrictTaskEgress": True, "taskEgress": [{"ports": [{"port": 5432}]}]}
TASK = {names.ROLE_LABEL: names.BUSY}
DRIVER = {**TASK, names.SPARK_LABEL: names.SPARK_DRIVER}
EXECUTOR = {names.SPARK_LABEL: names.SPARK_EXECUTOR}


def test_only_that_namespace_gets_a_drivers_rights_for_our_account_and_the_teams():
    objects = render(SPARK, release="other")
    ours = [item for item in objects if item["metadata"]["name"].endswith("-spark") and item["kind"] != "Pod"]
    assert {item["metadata"]["namespace"] for item in ours} == {"spark"}
    (account,) = (item["metadata"]["name"] for item in of_kind(ours, "ServiceAccount"))
    subjects = the(ours, "RoleBinding", "jvmpods-spark", "spark")["subjects"]
    assert {(each["namespace"], each["name"]) for each in subjects} == {("spark", account), ("spark", "lake")}


def test_the_operator_knows_both_accounts():
    objects = render(SPARK)
    settings = settings_of(objects)
    assert the(objects, "ServiceAccount", settings.pods.spark_service_account, "spark")
    assert [name for name, policy in settings.namespaces.items() if policy.spark] == ["spark"]
    assert settings.namespaces["spark"].spark_service_accounts == ["lake"]


def selects(selector, labels):
    wanted = {rule["key"] for rule in selector.get("matchExpressions", [])}
    return wanted <= labels.keys() and selector.get("matchLabels", {}).items() <= labels.items()


def allows(objects, direction, pod, peer, port):
    """By NetworkPolicy's rules, for a pod in `spark`. The peer is another's labels, or a CIDR."""

    def is_peer(entry):
        if isinstance(peer, str):
            return entry.get("ipBlock", {}).get("cidr") == peer
        return entry.keys() == {"podSelector"} and selects(entry["podSelector"], peer)

    side = "from" if direction == "ingress" else "to"
    policies = [
        item["spec"] for item in of_kind(objects, "NetworkPolicy") if item["metadata"]["namespace"] == "spark"
    ]
    applying = [
        spec
        for spec in policies
        if direction.capitalize() in spec["policyTypes"] and selects(spec["podSelector"], pod)
    ]
    return not applying or any(
        (side not in rule or any(map(is_peer, rule[side])))
        and ("ports" not in rule or port in [entry["port"] for entry in rule["ports"]])
        for spec in applying
        for rule in spec.get(direction, [])
    )


@pytest.mark.parametrize("restricted", [False, True])
def test_the_network_policies_let_spark_work_and_keep_others_out(restricted):
    network = {**NETWORK, "apiServerEgress": API_SERVER} if restricted else {"enabled": True}
    objects = render({**SPARK, "networkPolicy": network})

    def connects(source, target, port):
        return allows(objects, "egress", source, target, port) and allows(
            objects, "ingress", target, source, port
        )

    for port in DRIVER_PORTS.values():
        assert connects(EXECUTOR, DRIVER, port)
        assert not any(connects(source, DRIVER, port) for source in ({}, TASK, DRIVER))
        assert not connects(EXECUTOR, TASK, port)
    assert not connects(EXECUTOR, DRIVER, 4040)
    assert [connects(source, EXECUTOR, 41234) for source in (DRIVER, EXECUTOR, TASK, {})] == [1, 1, 0, 0]
    for pod in (DRIVER, EXECUTOR, TASK):
        assert allows(objects, "egress", pod, "192.0.2.1/32", 6443) == (pod is DRIVER or not restricted)
        assert allows(objects, "egress", pod, "198.51.100.1/32", 443) != restricted
        assert all(allows(objects, "egress", pod, "198.51.100.1/32", port) for port in (53, 5432))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"policy": {"spark": True}}, "taskNamespaces.NAME.spark: true"),
        ({"taskNamespaces": {"a": {"sparkServiceAccounts": ["lake"]}}}, "needs taskNamespaces.a.spark"),
        ({"taskNamespaces": {"a": {"spark": True, "sparkServiceAccounts": ["default"]}}}, "lists default"),
        ({**SPARK, "networkPolicy": NETWORK}, "Set networkPolicy.apiServerEgress"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_the_cure(values, words):
    with pytest.raises(Refused, match=re.escape(words)):
        template(values)
