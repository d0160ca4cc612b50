"""What travels over the link must come out as a kubelet would have expanded it."""

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from jvmpods.pod_operator.variables import take_input
from jvmpods_link.sidecar.command import JobInput
from jvmpods_link.sidecar.variables import expanded

IMAGE = {"PATH": "/bin", "C": "of the image"}
TEXT = st.lists(
    st.sampled_from(["$(A)", "$(B)", "$(C)", "$(PATH)", "$", "$$", "(", ")", "A", "$("]), max_size=5
)
ENTRIES = st.lists(st.tuples(st.sampled_from("ABC"), st.none() | TEXT.map("".join)), max_size=5)


def kubelet_expand(text, known):
    """By the rules of Kubernetes' API reference, one character at a time."""
    result, at = "", 0
    while at < len(text):
        if text.startswith("$$", at):
            result, at = result + "$", at + 2
        elif text.startswith("$(", at) and (end := text.find(")", at)) > 0:
            result, at = result + known.get(text[at + 2 : end], text[at : end + 1]), end + 1
        else:
            result, at = result + text[at], at + 1
    return result


def kubelet_env(container):
    known = {name: value for source in container.get("envFrom", ()) for name, value in source.items()}
    for entry in container["env"]:
        known[entry["name"]] = entry.get("valueFrom") or kubelet_expand(entry["value"], known)
    return known


def both_ways(container):
    known = kubelet_env(container)
    direct = ([kubelet_expand(word, known) for word in container["args"]], {**IMAGE, **known})
    taken = take_input(container, {}, lambda name, value: False)
    in_pod = {**IMAGE, **kubelet_env(container)}
    job = expanded(JobInput(args=taken.args, env=taken.env), in_pod)
    return direct, (job.args, {**in_pod, **job.env})


@settings(max_examples=300, deadline=None)
@given(ENTRIES, TEXT.map("".join))
@example([("A", "$"), ("A", "$(A)(B)"), ("B", "b")], "$(A)")
def test_words_and_variables_equal_a_kubelets(entries, word):
    """None stands for a value from a Secret, which itself looks like a reference."""
    # The pod has only the last of those that share a name.
    assume(
        not any(value is None and name in dict(entries[at + 1 :]) for at, (name, value) in enumerate(entries))
    )
    env = [
        {"name": name, "valueFrom": f"$(A) {place}"} if value is None else {"name": name, "value": value}
        for place, (name, value) in enumerate(entries)
    ]
    direct, ours = both_ways({"env": env, "args": [word]})
    assert ours == direct


def test_a_literal_replaces_a_secrets_value_from_its_own_place_on():
    env = [{"name": "A", "valueFrom": "s"}, {"name": "B", "value": "$(A)"}, {"name": "A", "value": "$(A)2"}]
    direct, ours = both_ways({"env": env, "args": ["$(A) $(B)"]})
    assert ours == direct
    assert ours[0] == ["s2 s"]


def test_a_variable_extends_one_of_a_config_map():
    env = [{"name": "OPTS", "value": "$(OPTS) -b"}, {"name": "OPTS", "value": "$(OPTS) -c"}]
    direct, ours = both_ways({"envFrom": [{"OPTS": "-a"}], "env": env, "args": ["$(OPTS)", "$(ABSENT)"]})
    assert ours == direct
    assert ours[0] == ["-a -b -c", "$(ABSENT)"]


def test_a_services_variable_may_be_referred_to():
    taken = take_input({"args": ["$(DB_SERVICE_HOST)"]}, {}, lambda name, value: False)
    assert expanded(JobInput(args=taken.args), {"DB_SERVICE_HOST": "db"}).args == ["db"]


@pytest.mark.parametrize(
    ("fields", "metadata", "staying"),
    [
        ({}, {}, []),
        ({"volumeMounts": [{"subPathExpr": "$(FOLDER)"}]}, {}, ["DAY", "FOLDER"]),
        ({"livenessProbe": {"tcpSocket": {"port": 1}}}, {}, []),
        ({"livenessProbe": {"exec": {"command": ["probe"]}}}, {}, ["DAY", "FOLDER", "JAVA_TOOL_OPTIONS"]),
        (
            {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "bye ${TOKEN}"]}}}},
            {},
            ["DAY", "FOLDER", "JAVA_TOOL_OPTIONS", "TOKEN"],
        ),
        (
            {},
            {"annotations": {"instrumentation.opentelemetry.io/inject-java": "true"}},
            ["JAVA_TOOL_OPTIONS"],
        ),
    ],
)
def test_a_literal_stays_only_if_the_pod_itself_needs_it(fields, metadata, staying):
    env = {
        "DAY": "1",
        "FOLDER": "in/$(DAY)",
        "JAVA_TOOL_OPTIONS": "-Xss2m",
        "TOKEN": "t",
        "KEY": "vault:db#key",
    }
    container = {"env": [{"name": name, "value": value} for name, value in env.items()], **fields}
    taken = take_input(container, metadata, lambda name, value: name == "TOKEN")
    assert [entry["name"] for entry in container["env"]] == [*staying, "KEY"]
    assert taken.env.keys() == env.keys() - {*staying, "KEY"}
