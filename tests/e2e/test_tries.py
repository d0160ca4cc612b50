"""Launches of one task instance: it runs at most once for each try, and two tries never run at once."""

import signal

import pytest

from devenv.probe import steps
from devenv.release import temporary_release
from devenv.site import Site, assert_failed, start_record
from devenv.waiting import wait_for


def test_of_two_launches_of_one_try_only_one_runs(site):
    first = site.start([steps.write("ran")])
    second = site.start(ti=first.ti, script=None)
    launches = [first.wait(), second.wait()]
    assert start_record(first)["pod"] != start_record(second)["pod"]
    assert sorted(launch.events("task.stdout") for launch in launches) == [[], ["ran"]]
    assert first.state == "success"
    site.wait_until_gone(first)


def test_a_new_try_waits_until_the_cleared_one_has_stopped(site):
    old = site.start_blocked(steps.ignore_term(), task_id="cleared")
    pod = site.pod_of(old)
    old.clear()
    old.wait_for_log("ignoring TERM")
    new = site.start(task_id="cleared", try_number=2)
    assert pod in new.wait_for_log("EarlierTryRunning")["event"]
    assert site.pods_of(new) == []
    site.cluster.node.kill(site.namespace, pod, "task", process="java")
    assert new.wait().state == "success", new.describe()


@pytest.mark.slow
def test_a_new_try_waits_for_one_in_another_namespace(cluster, namespace, supervised, probe_bundle):
    with temporary_release(cluster, {"taskNamespaces": {namespace: {}}}) as release:
        site = Site(release, supervised, probe_bundle)
        old = site.start_blocked(task_id="moved")
        pod = site.pod_of(old)
        new = site.start(task_id="moved", try_number=2, namespace=namespace)
        assert f"{site.namespace}/{pod}" in new.wait_for_log("EarlierTryRunning")["event"]
        cluster.node.kill(site.namespace, pod, "task", process="java")
        assert new.wait().state == "success", new.describe()


@pytest.mark.slow
def test_a_new_try_waits_for_the_kubelet_to_kill_a_jvm_whose_sidecar_is_frozen(site):
    grace = {"spec": {"terminationGracePeriodSeconds": 25}}
    options = {"task_id": "frozen", "reconnect_timeout": 4, "pod_template": grace, "retries_left": True}
    old = site.start_blocked(steps.ignore_term(), **options)
    pod, node = site.pod_of(old), site.cluster.node
    node.kill(site.namespace, pod, "sidecar", signal.SIGSTOP)
    assert_failed(old, "LinkLost", retried=True)
    new = site.start(task_id="frozen", try_number=2)
    new.wait_for_log("EarlierTryRunning")
    wait_for(lambda: site.pods_of(new) or new.done, "the next try", 120)
    assert site.cluster.get("Pod", pod, site.namespace) is None or not node.pids(site.namespace, pod, "task")
    assert new.wait().state == "success", new.describe()


def test_mapped_tasks_and_other_installations_do_not_wait_for_each_other(site):
    site.start_blocked(task_id="same", map_index=0)
    others = [
        site.run(task_id="same", map_index=1),
        site.run(task_id="same", map_index=0, config={"api.base_url": "http://another-airflow.invalid"}),
    ]
    assert ["EarlierTryRunning" in task.text() for task in others] == [False, False]


def test_a_pod_of_the_same_name_is_not_taken_for_the_tasks_own(site):
    task = site.start(pod_template={"spec": {"nodeSelector": {"size": "enormous"}}})
    task.wait_for_log("Unschedulable")
    (pod,) = site.pods_of(task)
    name = pod["metadata"]["name"]
    site.cluster.delete("Pod", name, site.namespace)
    site.cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod["spec"]}, site.namespace
    )
    wait_for(lambda: site.pod_of(task) != name, "a pod of its own")
    task.worker.terminate()
    site.wait_until_gone(task)
    assert "deletionTimestamp" not in site.cluster.get("Pod", name, site.namespace)["metadata"]


def test_launches_show_in_metrics_and_events(site):
    failures = 'jvmpods_launches_total{outcome="failed",purpose="task",reason="JvmFailedToStart"}'
    counters = [failures, 'jvmpods_start_seconds_count{start="cold"}']
    before = site.release.metrics()
    site.run()
    (failed,) = site.jvm_tasks_of(site.start(jvm_args=["-XX:+NoSuchFlag"]).wait())
    after = site.release.metrics()
    assert [after[key] - before[key] for key in counters] == [1, 1]
    assert not [key for key in after if "task_" in key.partition("{")[2]]
    fields = f"involvedObject.uid={failed['metadata']['uid']},type=Warning"
    (event,) = wait_for(lambda: site.cluster.list("Event", site.namespace, fields=fields), "the Event")
    assert (event["reason"], "`jvm_args`" in event["message"]) == ("JvmFailedToStart", True)
