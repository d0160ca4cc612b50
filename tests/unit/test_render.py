"""Kwargs, templates and overrides as people write them, through `jvmpods render`."""

import functools
import json
import subprocess

import pytest
import yaml

from devenv import probe
from devenv.airflow.settings import PYTHON, environment
from devenv.rendered import env, task, template
from jvmpods_api.pod.merge import merge

ASCII_ONLY = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
CLEAN = """\
image: java:21
resources:
  limits: {cpu: "1", memory: "1073741824"}
env:
  PORT: "8080"
  VERSION: "1.10"
  MODE: "0755"
  COLOUR: "no"
  DEBUG: "true"
  DAY: "2026-01-01"
"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace('"', ""),
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        f"---\n{CLEAN}...\n",
        f"# comment\n---\n{CLEAN}---\n",
        CLEAN + "jvm_args:\noverrides:\n",
        CLEAN.encode("utf-16"),
        json.dumps(yaml.safe_load(CLEAN), indent="\t", sort_keys=True),
        json.dumps({"classpath": "any", "kwargs": yaml.safe_load(CLEAN)}),
    ],
    ids=[
        "unquoted",
        "CRLF",
        "BOM",
        "markers",
        "empty document",
        "empty keys",
        "UTF-16",
        "tabs",
        "whole entry",
    ],
)
def test_ordinary_forms_give_the_same_pod(render, text):
    assert render(text) == render(CLEAN)


def test_json_numbers_reach_the_jvm_as_typed(render):
    pod = render('{"image": "java:21", "env": {"A": 1.10, "B": NaN, "C": -Infinity}}')
    assert [env(pod)[name] for name in "ABC"] == ["1.10", "NaN", "-Infinity"]


def test_yaml_and_json_output_agree(run, render):
    kwargs = {"env": {"A": "y", "B": "1e3", "C": "two\nlines"}}
    text = run(kwargs).stdout
    assert yaml.safe_load(text) == render(kwargs)
    assert ("value: 'y'" in text, "value: '1e3'" in text) == (True, True)


def test_a_template_file_may_be_a_whole_manifest_with_bare_numbers(render, tmp_path):
    (tmp_path / "pod.yaml").write_text(
        "apiVersion: v1\nkind: Pod\nmetadata: {name: dummy, creationTimestamp: null, labels: {tier: 1.10}}\n"
        "spec:\n  enableServiceLinks: yes\n  terminationGracePeriodSeconds: '90'\n  containers:\n"
        "  - {name: task, env: [{name: PORT, value: 8080}], resources: {limits: {cpu: 0.1}}}\nstatus: {}\n"
    )
    pod = render({"pod_template": "pod.yaml"})
    assert (pod["metadata"]["labels"]["tier"], env(pod)["PORT"]) == ("1.10", "8080")
    assert (pod["spec"]["enableServiceLinks"], pod["spec"]["terminationGracePeriodSeconds"]) == (True, 90)
    assert task(pod)["resources"]["requests"] == {"cpu": "0.1", "memory": "512Mi"}


def test_precedence_is_defaults_template_kwargs_then_each_matching_override(render):
    def variables(source, *names):
        return [{"name": name, "value": source} for name in names]

    pod = render(
        {
            "pod_template": template(env=variables("template", "TZ", "A", "B", "C", "D"), image="old"),
            "env": dict.fromkeys("BCD", "kwarg"),
            "overrides": [
                {"match": {"dag_id": "sal*"}, "pod_template": template(env=variables("first", "C", "D"))},
                {"match": {"dag_id": "sales", "task_id": ["load", "ex*"]}, "env": {"D": "second"}},
                {"match": {"dag_id": "sales", "queue": "other"}, "env": {"A": "never"}},
            ],
        }
    )
    expected = {"HOME": "/tmp", "TZ": "template", "A": "template", "B": "kwarg", "C": "first", "D": "second"}
    assert list(env(pod).items()) == list(expected.items())
    assert task(pod)["image"] == "java:21"


def test_the_merge_is_by_name_and_by_path_keeps_order_and_is_the_same_when_done_twice():
    def layer(source, names):
        mounts = [{"name": source, "mountPath": f"/{name}"} for name in names]
        return merge(
            template(volumeMounts=mounts), {"spec": {"volumes": [{"name": n, source: {}} for n in names]}}
        )

    once = merge(layer("emptyDir", "ba"), layer("secret", "cb"))
    assert once["spec"]["volumes"] == [
        {"name": "b", "secret": {}},
        {"name": "a", "emptyDir": {}},
        {"name": "c", "secret": {}},
    ]
    assert [tuple(mount.values()) for mount in task(once)["volumeMounts"]] == [
        ("secret", "/b"),
        ("emptyDir", "/a"),
        ("secret", "/c"),
    ]
    assert merge(once, layer("secret", "cb")) == once


def test_null_removes_a_default(render):
    pod = render({"pod_template": {"spec": {"securityContext": {"runAsUser": None}}}})
    assert pod["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def nested(depth):
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth), {})


def test_warnings_name_a_heap_that_cannot_fit_and_a_file_that_only_the_worker_has(run, tmp_path):
    config = tmp_path / "logging.properties"
    config.write_text("level=INFO")
    kwargs = {"resources": {"limits": {"memory": "2Gi"}}, "jvm_args": ["-Xmx2g", f"-Dconfig={config}"]}
    assert "cannot fit the memory limit of 2Gi" in run(kwargs).stderr
    assert f"jvm_args names {config}" in run(kwargs).stderr
    assert "jvm_args names" not in run({**kwargs, "files": [str(config)]}).stderr


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        (
            {"resources": {"limit": {}}},
            "resources: limit is not a known key (the nearest valid key is limits)",
        ),
        ({"overrides": [{"match": {"dag": "x"}}]}, "overrides[0].match: dag is not a known key"),
        ({"overrides": [{"match": {}, "parse_in": "off"}]}, "parse_in does not concern one pod"),
        ({"overrides": [{"image": "x"}]}, "overrides[0].match: this key is required"),
        ({"resources": {"limits": {"memory": "2GB"}}}, "'2GB' is not a Kubernetes quantity"),
        ({"resources": {"limits": {"memory": 2048}}}, "too small for a JVM"),
        ({"jvm_args": "-Xmx1g"}, "jvm_args: should be a valid list"),
        ({"jars_root": "/a", "task_handler_bundle_name": "b"}, "keep one"),
        ({"jar_volumes": [{"worker_path": "/a"}]}, "give either claim_name, or source"),
        ({"jar_volumes": [{"worker_path": "a", "claim_name": "c"}]}, "must be an absolute path"),
        ({"relay_url": "http://relay"}, "wss://host:port"),
        ({"namespace": "My/Space"}, "is not a namespace"),
        ({"pod_template": template(command=["sh"])}, "command cannot be set"),
        ({"pod_template": {"spec": {"containers": [{"name": "main"}]}}}, "name it task"),
        (
            {"pod_template": {"spec": {"containers": [{"name": "base", "args": ["airflow"]}]}}},
            "base is taken as",
        ),
        ({"env": {"BIG": "é" * 30_000 + "x" * 75_000}}, "The variable BIG has 135,004 bytes"),
        ({"jvm_args": ["x" * 100_000] * 6}, "the limit is 524,288"),
        ({"jvm_args": ["caf\udce9"]}, "not valid Unicode"),
        ({"pod_template": {"spec": nested(600)}}, "nested more than"),
        ({"jar_volumes": [{"worker_path": "/a", "source": nested(600)}]}, "nested more than"),
        ("env: " + "[" * 5000, "nested too deeply"),
        ({"pod_template": {"kind": "Deployment"}}, "its kind must be Pod"),
        ({"pod_template": "absent.yaml"}, "Cannot read pod_template absent.yaml"),
        ({"env": {"BIG": "x" * 300_000}}, "the limit is 262,144"),
        ("image: a\nimage: b\n", "the key image appears twice"),
        ("image: a\n---\nimage: b\n", "2 YAML documents"),
        ("image: [", "line 1"),
        ("image:\N{NO-BREAK SPACE}a\nenv: {}", "no-break space"),
        ('// pods\n{"image": "a", "env": {}}', "Comments start with #"),
        ({"service_account": "Sales team"}, "is not a Kubernetes name"),
        ({"pod_template": {"spec": {"activeDeadlineSeconds": "1h"}}}, "must be a whole number"),
        ("- image", "must hold one YAML or JSON map"),
        ("a: &a [*a]", "aliases expand"),
        (b"image: \xff", "not UTF-8"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(run, kwargs, words):
    result = run(kwargs)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


def test_text_stays_as_typed_where_the_locale_is_ascii(tmp_path):
    kwargs = "image: java:21\noverrides:\n  - match: {dag_id: größe}\n    env: {GREETING: こんにちは}\n"
    (tmp_path / "kwargs").write_text(kwargs, encoding="utf-8")
    command = [PYTHON.with_name("jvmpods"), "render", "--kwargs", tmp_path / "kwargs"]
    done = subprocess.run(
        [*command, "--dag-id", "größe", "--task-id", "t"], env=ASCII_ONLY, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    pod = yaml.safe_load(done.stdout)
    assert (pod["metadata"]["annotations"]["dag_id"], env(pod)["GREETING"]) == ("größe", "こんにちは")


def test_airflow_finds_the_jars_in_any_folder_where_the_locale_is_ascii(tmp_path):
    (folder := tmp_path / "größe").mkdir()
    probe.write_jar(folder / "grün.jar")
    (tmp_path / "kwargs").write_text(f"image: java:21\njars_root: {folder}\n", encoding="utf-8")
    command = [
        PYTHON.with_name("jvmpods"),
        "render",
        "--kwargs",
        tmp_path / "kwargs",
        "--dag-id=d",
        "--task-id=t",
    ]
    done = subprocess.run(command, env=environment(tmp_path / "home") | ASCII_ONLY, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert task(yaml.safe_load(done.stdout))["args"][2].endswith("/grün.jar")
