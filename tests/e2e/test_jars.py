"""A pod runs exactly the JARs that the worker resolved, from a volume or sent."""

import secrets
import zipfile

import pytest

from benchmarks.measure import peak_mib
from devenv import probe
from devenv.probe import steps
from devenv.site import assert_failed, start_record
from devenv.waiting import wait_for

VALUES = {"jars": {"maxBundleSize": "210Mi"}}
STAMP = [steps.report("stamp")]


def on_volume(site, folder, worker_path=None, **fields):
    claim = site.cluster.claim(site.namespace, f"jars-{secrets.token_hex(3)}", folder)
    return [{"claim_name": claim, "worker_path": worker_path or folder, **fields}]


def test_a_jar_replaced_between_tasks_is_used_and_has_another_fingerprint(site, tmp_path):
    worker = site.worker(bundle=tmp_path, jar_volumes=on_volume(site, tmp_path))
    tasks = []
    for stamp in ("one", "two"):
        probe.write_jar(tmp_path / "probe.jar", stamp=stamp)
        tasks.append(worker.start(STAMP).wait())
    assert [task.xcoms["stamp"] for task in tasks] == ["one", "two"]
    assert len({start_record(task)["jars_fingerprint"] for task in tasks}) == 2


def test_a_git_sync_swap_during_the_launch_does_not_change_what_the_task_runs(site, tmp_path):
    for commit in ("old", "new"):
        probe.write_jar(tmp_path / ".worktrees" / commit / "probe.jar", stamp=commit)
    (tmp_path / "repo").symlink_to(".worktrees/old")
    gated = {"spec": {"schedulingGates": [{"name": "tests.jvmpods.dev/swap"}]}}
    options = {"bundle": tmp_path / "repo", "jar_volumes": on_volume(site, tmp_path)}
    during = site.start(STAMP, pod_template=gated, **options)
    pod = site.pod_of(during)
    (tmp_path / "next").symlink_to(".worktrees/new")
    (tmp_path / "next").replace(tmp_path / "repo")
    site.cluster.patch("Pod", pod, {"spec": {"schedulingGates": None}}, site.namespace)
    assert during.wait().xcoms["stamp"] == "old"
    assert site.run(STAMP, **options).xcoms["stamp"] == "new"


@pytest.mark.parametrize("where", ["sent", "volume", "sub_path"])
def test_a_bundle_path_with_a_colon(site, tmp_path, where):
    bundle = probe.write_jar(tmp_path / "2026-01-01T00:00:00/probe.jar", stamp="colon", thin=True).parent
    volumes = {
        "sent": list,
        "volume": lambda: on_volume(site, tmp_path),
        "sub_path": lambda: on_volume(site, tmp_path, bundle, sub_path=bundle.name),
    }
    assert site.run(STAMP, bundle=bundle, jar_volumes=volumes[where]()).xcoms["stamp"] == "colon"


def test_a_lagging_volume_is_waited_for_and_a_missing_or_different_jar_is_retried_with_both_paths(
    site, tmp_path
):
    bundle = probe.write_jar(tmp_path / "worker/probe.jar", stamp="new").parent
    probe.write_jar(tmp_path / "different/probe.jar", stamp="old")
    tasks = {}
    for name in ("missing", "different", "lagging"):
        (tmp_path / name).mkdir(exist_ok=True)
        volumes = on_volume(site, tmp_path / name, bundle)
        tasks[name] = site.start(STAMP, bundle=bundle, jar_volumes=volumes, retries_left=True)
    tasks["lagging"].wait_for_log("FetchingJars")
    probe.write_jar(tmp_path / "lagging/probe.jar", stamp="new")

    assert tasks["lagging"].wait().xcoms == {"stamp": "new"}
    paths = str(bundle / "probe.jar"), "/probe.jar on the claim jars-"
    assert_failed(tasks["missing"], "JarMismatch", *paths, "No such file", retried=True)
    assert_failed(tasks["different"], "JarMismatch", *paths, "has the fingerprint", retried=True)


def test_a_hundred_jars_arrive_whatever_the_length_of_their_names(site, tmp_path):
    probe.write_jar(tmp_path / "probe.jar", stamp="many")
    for name in ["n" * 251, *map(str, range(100))]:
        with zipfile.ZipFile(tmp_path / f"{name}.jar", "w") as jar:
            jar.writestr("name.txt", name)
    assert site.run(STAMP, bundle=tmp_path).xcoms["stamp"] == "many"


def test_a_worker_that_cannot_read_its_jar_says_so_and_holds_up_no_other(site, link_proxy, tmp_path):
    stamp, proxy = secrets.token_hex(4), link_proxy(site.release)
    bad, good = (probe.write_jar(tmp_path / name / "probe.jar", stamp=stamp) for name in ("bad", "good"))
    proxy.refusing = True
    first = site.start(bundle=bad.parent, retries_left=True, relay_url=proxy.url)
    site.pod_of(first)
    bad.unlink()
    bad.symlink_to(bad)
    proxy.refusing = False
    assert_failed(first, "JarUnavailable", str(bad), "symbolic links", retried=True)
    assert site.run(STAMP, bundle=good.parent).xcoms["stamp"] == stamp


def test_a_jar_that_was_evicted_while_its_pod_waited_is_sent_again_when_the_pod_asks(new_site, tmp_path):
    site = new_site(jars={"maxBundleSize": "20Mi", "cacheSize": "20Mi"})
    gated = {"spec": {"schedulingGates": [{"name": "tests.jvmpods.dev/wait"}]}}
    tasks, sent = {}, 0

    def uploaded():
        return site.release.metrics()["jvmpods_jar_upload_bytes_total"]

    for stamp in "ab":
        jar = probe.write_jar(tmp_path / stamp / "probe.jar", stamp=stamp, padding_mib=10)
        tasks[stamp] = site.start(STAMP, bundle=jar.parent, pod_template=gated)
        sent += jar.stat().st_size
        wait_for(lambda sent=sent: uploaded() >= sent, "the upload")
    for stamp, task in tasks.items():
        site.cluster.patch("Pod", site.pod_of(task), {"spec": {"schedulingGates": None}}, site.namespace)
        assert task.wait().xcoms["stamp"] == stamp
    assert uploaded() == 2 * sent


def test_a_200_mb_bundle_leaves_the_worker_once_in_bounded_memory(module_site, tmp_path):
    site, node = module_site, module_site.cluster.node
    jar = probe.write_jar(tmp_path / "probe.jar", stamp="big", padding_mib=200)
    operator = node.pids(site.namespace, site.release.leader(), "operator")[0]
    worker = site.worker(bundle=tmp_path)
    before = [peak_mib(pid) for pid in (operator, worker.pid)]
    first = worker.start([*STAMP, steps.wait_for_variable("big-seen")])
    second = site.start(STAMP, bundle=tmp_path)
    wait_for(lambda: first.xcoms or first.done, "the first task", 120)
    sidecar = peak_mib(node.pids(site.namespace, site.pod_of(first), "sidecar")[0])
    growth = [peak_mib(pid) - start for pid, start in zip((operator, worker.pid), before, strict=True)]
    site.variables["big-seen"] = "yes"
    third = site.run(STAMP, bundle=tmp_path)

    assert [task.wait().xcoms["stamp"] for task in (first, second, third)] == ["big"] * 3
    assert site.release.metrics()["jvmpods_jar_upload_bytes_total"] == jar.stat().st_size
    assert max(sidecar, *growth) < 100, "one of them held half of the JAR"


def test_a_bundle_past_the_limit_is_refused_before_it_is_sent(module_site, tmp_path):
    probe.write_jar(tmp_path / "probe.jar")
    with (tmp_path / "sparse.jar").open("wb") as file:
        file.truncate(211 * 2**20)
    before = module_site.release.metrics()["jvmpods_jar_upload_bytes_total"]
    task = module_site.start(bundle=tmp_path, retries_left=True)
    assert_failed(task, "BundleTooLarge", "220,200,960", "jars.maxBundleSize", retried=False)
    assert module_site.release.metrics()["jvmpods_jar_upload_bytes_total"] == before


def test_a_worker_notices_a_jar_that_was_replaced_in_place(site, tmp_path):
    worker = site.worker(bundle=tmp_path)
    for main_class in (probe.MAIN_CLASS, probe.OTHER_MAIN_CLASS):
        probe.write_jar(tmp_path / "probe.jar", manifest={"Main-Class": main_class})
        task = worker.start([steps.report("properties")]).wait()
        assert task.xcoms["properties"]["sun.java.command"].split()[0] == main_class
