"""jvmpods.yaml, through `jvmpods render`."""

import json

import jsonschema
import pytest
import yaml

from devenv.rendered import env
from devenv.tools import ROOT
from jvmpods_coordinator.config import bundle_file, bundle_schema
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.files.placement import place_files
from tests.chart.test_docs import blocks, page

SCHEMA = json.loads((ROOT / "docs/jvmpods.schema.json").read_text())
BUNDLE = ("--bundle", "bundle")


@pytest.fixture
def write(tmp_path):
    def write(text, name="jvmpods.yaml"):
        path = tmp_path / "bundle" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def refusal(run, write):
    def refusal(text):
        write(text)
        result = run({}, *BUNDLE)
        assert (result.exit_code, "InvalidConfig" in result.stderr) == (1, True), result.output
        return result.stderr

    return refusal


def test_each_layer_beats_those_below_and_is_named(run, render, write, tmp_path):
    def sets(layer, names, **more):
        return {"env": dict.fromkeys(names, layer), **more}

    match = {"dag_id": "sales"}
    cpu = {"limits": {"cpu": 2}}
    config = sets("file", "BCDEF", overrides=[sets("file's override", "DEF", match=match, resources=cpu)])
    (tmp_path / "config").write_text(json.dumps(config))
    kwargs = sets("inline", "ABCDEF", config_file="config", overrides=[sets("override", "CDEF", match=match)])
    write(
        "env: {E: bundle, F: bundle}\noverrides:\n  - match: {task_id: other}\n    image: other\n"
        "  - match: {task_id: extract}\n    env: {F: last}\n"
        "    resources:\n      limits:\n        memory: 1Gi\n"
    )
    values = [env(render(kwargs, *BUNDLE))[name] for name in "ABCDEF"]
    assert values == ["inline", "file", "override", "file's override", "bundle", "last"]
    assert run(kwargs, *BUNDLE).stdout.startswith(
        "# Image java:21 (the coordinator's kwargs). Limits: cpu 2 (overrides[0] of config_file), memory 1Gi "
        "(jvmpods.yaml, line 9). Requests: cpu 250m (default), memory 1Gi (default). Heap: -Xmx716m (from the"
    )
    write("\njvm_args: [-Xmx100m, -XX:MaxRAMPercentage=50]")
    assert "Heap: -Xmx100m (jvm_args in jvmpods.yaml, line 2)." in run({}, *BUNDLE).stdout


@pytest.mark.parametrize(
    ("text", "line", "cure"),
    [
        ("image: a\nresource: {}", 2, "the nearest valid key is resources"),
        ("overrides:\n- match: {}\n- match:\n    dag: a", 4, "the nearest valid key is dag_id"),
        ("resources:\n  limits:\n    memory: 2GB", 3, "such as 250m, 2, 512Mi or 2Gi"),
        ("resources:\n  limits:\n    memory: 512", 3, "Give it a unit"),
        ("\noom_retry_memory: 8", 2, "Give it a unit"),
        ("\nschema_version: 1.0.0", 2, "such as 2026-10-30"),
        ("\noverrides:\n- image: a", 3, "match: this key is required"),
        ("env:\n\tA: b", 2, "Indent YAML with spaces"),
        ("image: a\n\nimage: b", 3, "Remove one of them"),
        ("\nfiles: [absent]", 2, "No such file"),
        ("overrides:\n- match: {dag_id: other}\n  pod_template: {containers: []}", 3, "put it under spec"),
        ('{\n\t"image": "a",\n\t"warm_pods": "many"\n}', 3, "should be a valid integer"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_cure(refusal, text, line, cure):
    message = refusal(text)
    assert [words for words in ("jvmpods.yaml", f"line {line}", cure) if words not in message] == [], message


@pytest.mark.parametrize(
    "key", ["namespace", "jar_volumes", "kubeconfig", "relay_url", "strict_tls", "jars_root", "config_file"]
)
def test_it_cannot_set_what_belongs_to_the_administrator(refusal, key):
    for text, line in ((f"{key}: a", 1), (f"overrides:\n- match: {{}}\n  {key}: a", 3)):
        assert f"jvmpods.yaml, line {line}: {key} belongs to Airflow's administrator" in refusal(text)
        assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))
    assert "metadata.namespace cannot be set" in refusal("pod_template: {metadata: {namespace: a}}")


@pytest.mark.parametrize("key", ["files", "pod_template", "classpath"])
def test_its_paths_cannot_leave_the_bundle(refusal, write, tmp_path, key):
    (outside := tmp_path / "outside").write_text("spec: {}")
    write("").with_name("link").symlink_to(outside)
    (tmp_path / "bundle/up").symlink_to(tmp_path)
    for path in (outside, "../outside", "a/../../outside", "link", "up/outside"):
        assert f"line 2: {key}: {path} leads outside the bundle" in refusal(f"\n{key}: {path}")


def test_the_file_itself_must_be_in_the_bundle_and_have_its_name(run, write, tmp_path):
    misnamed = write("warm_pods: 1", "jvmpods.yml")
    assert "Rename it to jvmpods.yaml" in run({}, *BUNDLE).stderr
    misnamed.with_suffix(".yaml").symlink_to(misnamed.rename(tmp_path / "outside"))
    assert "a link to a file outside the bundle" in run({}, *BUNDLE).stderr


def test_its_paths_start_from_the_bundle(render, write):
    write("spec: {nodeSelector: {disk: ssd}}", "k8s/pod.yaml")
    write("pod_template: k8s/pod.yaml")
    pod = render({}, *BUNDLE)
    assert pod["spec"]["nodeSelector"] == {"disk": "ssd"}


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ("./conf/app.conf", "/dag-bundle/conf/app.conf"),
        ("['*/*.conf']", "/dag-bundle/conf/app.conf"),
        ("{conf: /etc/app}", "/etc/app/app.conf"),
    ],
)
def test_so_do_its_files(write, files, path):
    write("a = 1", "conf/app.conf")
    root = write(f"files: {files}").parent
    config = resolve_config(
        Kwargs(image="java:21"), MatchContext(), bundle_root=root, dag_folder=root / "team"
    )
    placed = place_files(config, None, ())
    assert (placed.text(path), placed.working_dir) == ("a = 1", None)


def test_it_may_name_an_account_and_a_secret(render, write):
    write("service_account: etl\npod_template: {spec: {imagePullSecrets: [{name: key}]}}")
    spec = render({}, *BUNDLE)["spec"]
    assert (spec["serviceAccountName"], spec["imagePullSecrets"]) == ("etl", [{"name": "key"}])


def test_the_committed_schema_is_current():
    assert bundle_schema.json_schema() == SCHEMA, "Run `make crds`"


def test_the_manuals_examples_suit_both_the_schema_and_the_reader(write):
    examples = blocks(page("configuration") + page("recipes"), "jvmpods.yaml")
    assert len(examples) >= 2
    for example in json.loads(json.dumps(examples, default=str)):
        jsonschema.validate(example, SCHEMA)
        assert bundle_file.read(write(json.dumps(example)).parent)
