"""A Dag's author sizes their pods: jvmpods.yaml, the policy that bounds it, and `oom_retry_memory`."""

import json
import subprocess

import pytest

from devenv import probe
from devenv.cli import jvmpods
from devenv.java import compile_classes, write_jar
from devenv.probe import steps
from devenv.site import QUICK_JVM, assert_failed

JOB = 'jar="job.jar", resources={"limits": {"memory": "200Mi"}}'
FILL = """class Fill { public static void main(String[] a) {
  System.out.println(new byte[150 << 20].length + " " + System.getenv("FROM")); } }"""


def sized(folder, text):
    probe.write_jar(folder / "probe.jar", dags=probe.stub_dag("native", {"only": []}))
    (folder / "jvmpods.yaml").write_text(text)
    return folder


def heap(task):
    return [flag for flag in task.xcoms["jvm_args"] if flag.startswith("-Xmx")]


def test_the_file_sizes_a_stub_task_and_a_mistake_fails_only_its_own_bundle(site, tmp_path):
    good = sized(tmp_path / "good", "resources: {limits: {memory: 300Mi}}\nfiles: [a.txt]")
    (good / "a.txt").write_text("sent along")
    bad = sized(tmp_path / "bad", "\nresource: {}")
    worker = site.worker(bundle={"good": good, "bad": bad}, jars_root=site.bundle)
    failed = worker.start([], bundle_name="bad", retries_left=True)
    assert_failed(failed, "InvalidConfig", "bad/jvmpods.yaml, line 2", retried=False)
    task = worker.start([steps.report("jvm_args"), steps.report_file("/dag-bundle/a.txt")]).wait()
    assert (task.state, heap(task), task.xcoms["file"]) == ("success", ["-Xmx210m"], "sent along")
    assert "Limits: memory 300Mi (jvmpods.yaml, line 1)" in task.text()
    errors = worker.parse(bad / "probe.jar", bundle_name="bad").wait().import_errors
    assert "jvmpods.yaml, line 2" in errors["probe.jar"]


def test_a_try_that_cannot_look_for_the_file_is_retried_and_gets_no_pod(site, tmp_path):
    worker = site.worker(bundle={"absent": tmp_path / "absent", "empty": tmp_path}, jars_root=site.bundle)
    for bundle in ("unknown", "absent", "empty"):
        task = worker.start([], bundle_name=bundle, dag_rel_path="sales.py", retries_left=True)
        assert_failed(task, "JarUnavailable", "jvmpods.yaml", retried=True)
        assert not site.jvm_tasks_of(task)


@pytest.mark.slow
def test_the_file_is_that_of_the_runs_own_bundle_version(site, tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words]
        return subprocess.run(command, cwd=repo, check=True, capture_output=True, text=True).stdout.strip()

    (repo := tmp_path / "repo").mkdir()
    git("init", "--initial-branch=main")
    for version in ("old", "new"):
        (repo / "jvmpods.yaml").write_text(f"env: {{VERSION: {version}}}")
        git("add", ".")
        git("commit", "--message", version)
    source = {"repo_url": str(repo), "tracking_ref": "main"}
    dags = {"classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": source}
    task = site.run(
        [steps.report("env")],
        bundle={"dags": dags, "jars": site.bundle},
        bundle_version=git("rev-parse", "HEAD~"),
        task_handler_bundle_name="jars",
        config={"dag_processor.dag_bundle_storage_path": tmp_path / "storage"},
    )
    assert task.xcoms["env"].get("VERSION") == "old", task.describe()


@pytest.mark.slow
def test_the_charts_policy_bounds_what_a_bundle_asks_for(cluster, new_site, tmp_path):
    site = new_site(policy={"images": [cluster.java_image(21)], "maxResources": {"memory": "512Mi"}})
    refused = {
        "": ("without a limit", "policy.maxResources.memory"),
        "resources: {limits: {memory: 1Gi}}": ("1152Mi of memory", "policy.maxResources.memory"),
        "image: another": ("the image another", "policy.images"),
    }
    for text, words in refused.items():
        task = site.start(bundle=sized(tmp_path, text), retries_left=True)
        assert_failed(task, "PolicyRefused", *words, retried=False)
    site.run(bundle=sized(tmp_path, "resources: {limits: {memory: 384Mi}}"))


@pytest.mark.slow
def test_tries_grow_up_to_the_most_and_keep_their_size_each_on_another_worker(site, tmp_path):
    text = "resources: {limits: {memory: 100Mi}, requests: {memory: 50Mi}}\noom_retry_memory: 300Mi"
    options = {"bundle": sized(tmp_path, text), "task_id": "grows", "retries_left": True, "failed_pod_ttl": 0}
    first = site.start_blocked(**options)
    site.cluster.node.oom_kill(site.namespace, site.pod_of(first), "task")
    assert_failed(first, "OOMKilled", "limit: 100Mi", "stays for a day", retried=True)

    second = site.start([steps.exhaust_heap()], try_number=2, warm_pods=1, **options)
    words = ("gets 200Mi instead of 100Mi", "memory 100Mi (`oom_retry_memory`", "-Xmx140m", "starts cold")
    assert_failed(second, "HeapExhausted", *words, retried=True)
    assert "warm" not in site.jvm_tasks_of(second)[0]["spec"]

    third = site.start([steps.retry()], try_number=3, jvm_args=[*QUICK_JVM, "-Xmx64m"], **options).wait()
    assert third.state == "up_for_retry", third.describe()
    assert "gets 300Mi instead of 100Mi" in third.text()
    assert "The heap stays at -Xmx64m" in third.text()

    fourth = site.start([steps.exhaust_heap()], try_number=4, **options)
    assert_failed(fourth, "HeapExhausted", "heap: -Xmx210m", retried=True)
    fifth = site.run([steps.report("jvm_args")], try_number=5, **options)
    assert (heap(fifth), "allows no more than 300Mi" in fifth.text()) == (["-Xmx210m"], True)
    assert heap(site.run([steps.report("jvm_args")], try_number=2, run_id="next", **options)) == ["-Xmx70m"]


def test_a_job_lies_over_the_file_and_its_next_try_gets_more_memory(site, tmp_path):
    write_jar(tmp_path / "job.jar", compile_classes(FILL), "Main-Class: Fill\n")
    text = "env: {FROM: the file}\nresources: {limits: {memory: 50Mi}}\noom_retry_memory: 1Gi"
    (tmp_path / "jvmpods.yaml").write_text(text)
    first = site.start_job(tmp_path, JOB, task_id="fill", retries_left=True).wait()
    assert (first.state, "HeapExhausted" in first.text()) == ("up_for_retry", True), first.describe()
    assert "memory 200Mi (the operator's arguments)" in first.text()
    size = {"requests": {"memory": "400Mi"}, "limits": {"memory": "400Mi"}}
    assert f"resources={json.dumps(size)}" in str(first.records()).replace("\\", "")
    second = site.start_job(tmp_path, JOB, task_id="fill", try_number=2).wait()
    assert second.state == "success", second.describe()
    assert f"{150 << 20} the file" in second.events("task.stdout")


@pytest.mark.slow
def test_render_shows_all_layers_of_a_stub_task_a_native_dag_and_a_job(tmp_path):
    text = "resources: {limits: {cpu: 3}}\nclasspath: [probe.jar, 'image:/lib/*']"
    dags = sized(tmp_path / "dags", f"{text}\noverrides: [{{match: {{jar: probe.jar}}, image: native}}]")
    (job := dags / "team/job.py").parent.mkdir()
    job.write_text(
        "from airflow.sdk import DAG\nfrom jvmpods import JvmOperator\n"
        "with DAG('d'):\n    JvmOperator(task_id='t', main_class='Job', image='job')\n"
    )
    for image, options in {
        "inline": (),
        "native": ("--jar", "probe.jar"),
        "job": ("--dag-file", str(job)),
    }.items():
        ids = ("--dag-id", "d", "--task-id", "t")
        done = jvmpods(tmp_path, "render", *ids, *options, kwargs={"image": "inline"}, bundle=dags)
        assert done.stdout.startswith(f"# Image {image} ("), done.stderr
        assert "Limits: cpu 3 (jvmpods.yaml, line 1)" in done.stdout
        assert "/probe.jar:/lib/*" in done.stdout
