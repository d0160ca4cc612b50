"""Warm pods, with real JVMs."""

import json

import pytest

from devenv import probe
from devenv.cli import jvmpods
from devenv.probe import steps
from devenv.site import QUICK_JVM, start_record
from devenv.waiting import wait_for
from jvmpods_api import names

VALUES = {"warm": {"maxPods": 3}}
POOLS = "jvmpools.jvmpods.dev"


@pytest.fixture
def site(module_site):
    return module_site


def pool_status(site):
    return next((pool.get("status", {}) for pool in site.release.pools()), {})


def test_the_first_task_starts_cold_at_once_and_each_later_one_takes_its_own_warm_pod(site):
    worker = site.worker(warm_pods=1)
    first = worker.start([]).wait()
    used = [start_record(first)["pod"]]
    for _ in range(2):
        (idle,) = site.wait_until_warm(1)
        task = worker.start([steps.log("begun"), steps.wait_for_variable(idle)])
        task.wait_for_log("begun")
        (pod,) = site.pods_of(task)
        site.variables[idle] = "seen"
        assert (task.wait().state, start_record(task)["start"], start_record(task)["pod"]) == (
            "success",
            "warm",
            idle,
        )
        assert pod["metadata"]["labels"]["task_id"] == task.ti.key.task_id
        assert pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        used.append(idle)
    assert start_record(first)["start"] == "cold"
    assert {"find_jars_ms", "submit_ms", "wait_for_jvm_ms", "jvm_boot_ms"} <= start_record(task).keys()
    assert len(set(used)) == 3


def test_racing_tasks_never_share_a_pod_and_the_pool_never_overshoots(site):
    site.run(warm_pods=2)
    idle = site.wait_until_warm(2)
    tasks = [site.start([steps.report("ti")], warm_pods=2) for _ in range(4)]

    def all_done():
        assert len(site.idle_pods()) <= 2
        return all(task.done for task in tasks)

    wait_for(all_done, "the tasks", 120)
    pods = [start_record(task)["pod"] for task in tasks]
    assert len(set(pods)) == 4
    assert set(idle) <= set(pods)
    assert [task.xcoms["ti"]["id"] for task in tasks] == [task.ti.id for task in tasks]


def test_a_changed_jar_image_argument_or_log_level_never_gets_an_old_pod(site, tmp_path):
    probe.write_jar(tmp_path / "probe.jar", stamp="old")
    site.run(bundle=tmp_path, warm_pods=1)
    (old,) = site.wait_until_warm(1)
    changes = [
        {"image": site.cluster.java_image(17)},
        {"jvm_args": [*QUICK_JVM, "-Dchanged"]},
        {"config": {"logging.logging_level": "DEBUG"}},
    ]
    tasks = [site.run(bundle=tmp_path, warm_pods=1, warm_idle_timeout=0.5, **change) for change in changes]
    probe.write_jar(tmp_path / "probe.jar", stamp="new")
    tasks.append(site.run([steps.report("stamp")], bundle=tmp_path, warm_pods=1, warm_idle_timeout=0.5))
    assert [start_record(task)["start"] for task in tasks] == ["cold"] * 4
    assert tasks[-1].xcoms["stamp"] == "new"
    wait_for(lambda: len(site.release.pools()) == 1, "the pools that timed out to go")
    assert site.wait_until_warm(1) == [old]


def test_scaling_down_leaves_a_claimed_pod_alone(site):
    site.run(warm_pods=2)
    site.wait_until_warm(2)
    task = site.start([steps.log("begun"), steps.wait_for_variable("scaled")], warm_pods=2)
    task.wait_for_log("begun")
    site.cluster.kubectl("scale", POOLS, "--all", "--replicas=0", "-n", site.namespace)
    wait_for(lambda: not site.idle_pods(), "the idle pods to go")
    table = site.cluster.kubectl("get", POOLS, "-n", site.namespace)
    site.cluster.kubectl("delete", POOLS, "--all", "-n", site.namespace)
    site.variables["scaled"] = "yes"
    assert (task.wait().state, start_record(task)["start"]) == ("success", "warm")
    assert table.split()[:5] == ["NAME", "DESIRED", "READY", "BUSY", "REASON"]


def test_a_dead_idle_jvm_is_never_handed_out_and_is_replaced(site):
    site.run(warm_pods=1)
    (dead,) = site.wait_until_warm(1)
    site.cluster.node.kill(site.namespace, dead, "task", process="java")
    assert start_record(site.run(warm_pods=1))["pod"] != dead
    wait_for(lambda: site.wait_until_warm(1) != [dead], "a replacement")


def test_a_pod_whose_node_has_just_died_does_not_cost_the_try(site):
    worker = site.worker(warm_pods=1)
    worker.start([]).wait()
    (dead,) = site.wait_until_warm(1)
    site.cluster.node.lose(site.namespace, dead)
    task = worker.start([steps.write("ran")]).wait()
    site.cluster.node.recover(site.namespace, dead)
    assert (task.state, task.events("task.stdout")) == ("success", ["ran"]), task.describe()
    assert start_record(task)["pod"] != dead


def test_the_idle_pods_of_a_pool_that_is_deleted_without_them_go(site):
    site.run(warm_pods=1)
    site.wait_until_warm(1)
    site.cluster.kubectl("delete", POOLS, "--all", "--cascade=orphan", "-n", site.namespace)
    wait_for(lambda: not site.idle_pods(), "the orphan to go")


@pytest.mark.slow
def test_a_pool_that_is_named_after_an_older_key_serves_the_same_bytes_and_no_others(site, tmp_path):
    jar = probe.write_jar(tmp_path / "probe.jar", stamp="FIRST-BYTES")
    site.run(bundle=tmp_path, warm_pods=1)
    (pool,) = wait_for(site.release.pools, "the pool")
    site.cluster.kubectl("delete", POOLS, "--all", "--cascade=foreground", "-n", site.namespace)
    name = names.pool_name("0" * 20)
    site.cluster.create({**pool, "metadata": {"name": name}}, site.namespace)
    (idle,) = site.wait_until_warm(1)
    assert start_record(site.run(bundle=tmp_path, warm_pods=1))["pod"] == idle
    site.wait_until_warm(1)
    assert [found["metadata"]["name"] for found in site.release.pools()] == [name]

    jar.write_bytes(jar.read_bytes().replace(b"FIRST-BYTES", b"OTHER-BYTES"))
    task = site.run([steps.report("stamp")], bundle=tmp_path, warm_pods=1)
    assert (task.xcoms["stamp"], start_record(task)["start"]) == ("OTHER-BYTES", "cold")


def test_an_idle_pod_is_replaced_at_warm_max_age(site):
    site.run(warm_pods=1, warm_max_age=3)
    first = wait_for(site.idle_pods, "an idle pod")[0]["metadata"]["name"]
    wait_for(lambda: [pod for pod in site.idle_pods() if pod["metadata"]["name"] != first], "its replacement")


def test_jvmpods_warm_fills_a_pool_that_the_first_task_and_a_parse_then_use(site, tmp_path):
    jar = probe.write_jar(tmp_path / "jars/native.jar", dags=probe.stub_dag("native", {"only": []}))
    done = jvmpods(tmp_path, "warm", "-o", "json", kwargs=site.kwargs(warm_pods=2), bundle=jar.parent)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["pool"] == site.release.pools()[0]["metadata"]["name"]
    idle = site.wait_until_warm(2)
    assert start_record(site.run(bundle=jar.parent, warm_pods=2))["pod"] in idle
    parse = site.parse(jar, warm_pods=2).wait()
    assert (list(parse.dags), parse.wait_for_log("Parsing")["event"].count("/warm-")) == (["native"], 1)


def test_the_charts_cap_holds_and_is_named(site):
    site.run(warm_pods=5)
    wait_for(lambda: pool_status(site).get("reason") == "PoolCapped", "the cap")
    assert "warm.maxPods" in pool_status(site)["message"]
    assert len(site.idle_pods()) == 3


def test_pods_that_cannot_start_show_why_and_are_tried_one_at_a_time(site):
    site.start(warm_pods=3, jvm_args=["-XX:+NoSuchFlag"]).wait()

    def explained():
        assert len(site.idle_pods()) <= 1
        return pool_status(site).get("reason") == "JvmFailedToStart"

    wait_for(explained, "the pool's reason")
    assert "`jvm_args`" in pool_status(site)["message"]
    assert pool_status(site)["conditions"][0]["status"] == "False"
