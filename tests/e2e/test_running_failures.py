"""Faults while the task runs, with the operator in good health."""

import functools
import json
import signal

import psutil
import pytest

from benchmarks.measure import peak_mib
from devenv.probe import steps
from devenv.site import QUICK_JVM, assert_failed
from devenv.waiting import wait_for

SHORT_GRACE = {"spec": {"terminationGracePeriodSeconds": 3}}


@pytest.fixture
def start(site):
    return functools.partial(site.start, retries_left=True)


@pytest.fixture
def blocked(site):
    return functools.partial(site.start_blocked, retries_left=True)


def wait_until_no_process(site, pod, timeout=30):
    wait_for(lambda: not site.cluster.node.pids(site.namespace, pod, "task"), "the JVM to stop", timeout)


def test_a_task_that_throws_is_retried_or_failed_by_its_own_message(site):
    tasks = [site.start([steps.fail()], retries_left=left) for left in (True, False)]
    assert [(task.wait().state, task.exit_code) for task in tasks] == [("up_for_retry", 0), ("failed", 0)]


def test_system_exit_keeps_its_code_and_the_pod_stays_for_failed_pod_ttl(site, start):
    task = start([steps.system_exit(3)], failed_pod_ttl=5)
    assert_failed(task, "JvmExited", "exited with code 3", retried=True)
    assert task.exit_code == 3
    (kept,) = site.jvm_tasks_of(task)
    assert (kept["status"]["phase"], kept["status"]["exitCode"]) == ("Failed", 3)
    assert "deletionTimestamp" not in site.pods_of(task)[0]["metadata"]
    site.wait_until_gone(task)


def test_exit_code_0_without_the_final_message_is_no_success(start):
    task = start([steps.system_exit(0)], retries_left=False)
    assert_failed(task, "NoFinalMessage", "System.exit", retried=False)


@pytest.mark.parametrize("how", [{}, {"reason_after": 2}, {"exit_code": 0}], ids=str)
def test_an_oom_kill_is_named_with_an_override_to_paste(site, blocked, how):
    task = blocked(resources={"limits": {"memory": "300Mi"}})
    site.cluster.node.oom_kill(site.namespace, site.pod_of(task), "task", **how)
    assert_failed(task, "OOMKilled", "limit: 300Mi, heap: -Xmx210m", "on the node", retried=True)
    override = json.loads(task.wait_for_log("`overrides`")["event"].partition("`overrides`: ")[2])
    assert override["match"] == {"dag_id": "probe", "task_id": task.ti.key.task_id}
    assert override["resources"]["limits"] == {"memory": "600Mi"}


def test_exit_code_137_alone_is_not_called_an_oom_kill(start):
    assert_failed(start([steps.halt(137)]), "JvmExited", "Kubernetes reports no OOM kill", retried=True)


def test_out_of_memory_error_is_a_different_message(start):
    task = start([steps.exhaust_heap()], jvm_args=[*QUICK_JVM, "-Xmx32m"])
    assert_failed(task, "HeapExhausted", "heap: -Xmx32m", retried=True)


@pytest.mark.parametrize("reason_after", [0, 2])
def test_eviction_is_named(site, blocked, reason_after):
    task = blocked()
    site.cluster.node.evict(site.namespace, site.pod_of(task), reason_after=reason_after)
    assert_failed(task, "PodLost", "Evicted", retried=True)


@pytest.mark.parametrize("grace", [None, 0])
def test_deletion_is_named(site, blocked, grace):
    task = blocked()
    site.cluster.delete("Pod", site.pod_of(task), site.namespace, grace=grace)
    assert_failed(task, "PodLost", "it was deleted", retried=True)


def test_deleting_the_jvm_task_stops_the_task(site, blocked):
    task = blocked()
    site.cluster.delete(
        "jvmtasks.jvmpods.dev", site.jvm_tasks_of(task)[0]["metadata"]["name"], site.namespace
    )
    assert_failed(task, "Cancelled", "was deleted", retried=True)
    site.wait_until_gone(task)


def test_node_loss_is_noticed_by_the_heartbeat_and_the_next_try_waits_for_the_old_pod(site, blocked):
    first = blocked(task_id="lost", reconnect_timeout=6, pod_template=SHORT_GRACE)
    pod = site.pod_of(first)
    site.cluster.node.lose(site.namespace, pod)
    assert_failed(first, "LinkLost", "sidecar is not connected", retried=True)
    second = site.start(task_id="lost", try_number=2)
    assert pod in second.wait_for_log("EarlierTryRunning")["event"]
    site.cluster.node.recover(site.namespace, pod)
    assert second.wait().state == "success", second.describe()
    assert site.cluster.node.pids(site.namespace, pod, "task") == []


def test_a_pod_lost_after_the_final_message_does_not_overturn_it(site, blocked):
    task = blocked(steps.succeed())
    site.cluster.node.kill(site.namespace, site.pod_of(task), "sidecar")
    assert (task.wait().state, task.exit_code) == ("success", 0), task.describe()


def test_clearing_signals_the_jvm_and_its_children_and_the_pod_goes(site, blocked):
    child = ["sh", "-c", "trap 'echo child got TERM; exit' TERM; echo child is up; sleep 3600 & wait"]
    task = blocked(steps.spawn(child), steps.shutdown_hook("hook ran"))
    task.wait_for_log("child is up")
    task.clear()
    task.wait()
    assert {"hook ran", "child got TERM"} <= set(task.events("task.stdout")), task.describe()
    assert task.exit_code == 143
    site.wait_until_gone(task)


def test_a_jvm_that_ignores_the_signal_is_killed_after_airflows_grace(site, blocked):
    task = blocked(steps.ignore_term(), config={"core.killed_task_cleanup_time": 1}, pod_template=SHORT_GRACE)
    task.mark("failed")
    task.wait()
    assert "ignoring TERM" in task.events("task.stdout")
    site.wait_until_gone(task)


def test_task_timeout_logs_a_thread_dump_then_stops_the_jvm_and_runs_its_hooks(site, start):
    task = start([steps.shutdown_hook("hook ran"), steps.block()], task_timeout=6)
    assert_failed(task, "TaskTimeout", "hook ran", retried=True)
    assert task.text().index("jvmpods.probe.Faults.block(") < task.text().index("hook ran")
    wait_for(lambda: not site.pods_of(task), "the pod to go")


def test_a_graceful_stop_of_the_worker_lets_the_task_finish(site, start):
    task = start([steps.log("begun"), steps.wait_for_variable("worker-stopped")])
    task.wait_for_log("begun")
    task.worker.terminate()
    wait_for(lambda: "warm shutdown" in task.worker.output.read_text(), "the worker to notice")
    site.variables["worker-stopped"] = "yes"
    assert task.wait().state == "success", task.describe()


@pytest.mark.parametrize("whole_machine", [False, True])
def test_a_killed_worker_stops_its_jvm(site, blocked, whole_machine):
    task = blocked()
    pod = site.pod_of(task)
    if whole_machine:
        proxy = psutil.Process(task.ti.pid)
        proxy.suspend()
        task.worker.kill()
        proxy.kill()
    else:
        task.worker.kill()
    wait_until_no_process(site, pod)
    wait_for(lambda: not site.pods_of(task), "the pod to go")


def test_a_killed_jvm_proxy_fails_the_task_and_stops_its_jvm(site, blocked):
    task = blocked()
    psutil.Process(task.ti.pid).kill()
    assert_failed(task, "LinkLost", "JVM proxy", retried=True)
    wait_until_no_process(site, site.jvm_tasks_of(task)[0]["status"]["podName"])


def test_the_entrypoint_stops_the_jvm_when_the_sidecar_dies(site, blocked):
    task = blocked(steps.ignore_term(), pod_template=SHORT_GRACE)
    pod = site.pod_of(task)
    site.cluster.node.kill(site.namespace, pod, "sidecar", signal.SIGKILL)
    assert_failed(task, "SidecarLost", "may be incomplete", retried=True)
    wait_until_no_process(site, pod)


@pytest.fixture
def endless_container(site):
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    command = ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]
    extra = {
        "name": "extra",
        "image": site.cluster.java_image(),
        "command": command,
        "securityContext": locked,
    }
    return {"spec": {"containers": [extra]}}


def test_another_container_that_never_exits_does_not_hold_the_task(site, endless_container):
    task = site.run(pod_template=endless_container)
    site.wait_until_gone(task)


def test_a_killed_sidecar_is_named_although_its_pod_never_stops(site, blocked, endless_container):
    task = blocked(pod_template=endless_container)
    site.cluster.node.kill(site.namespace, site.pod_of(task), "sidecar", signal.SIGKILL)
    assert_failed(task, "SidecarLost", retried=True)


def test_much_and_awkward_output_arrives_whole_in_order_and_in_bounded_memory(site):
    task = site.start(
        [
            steps.numbered_lines(100_000),
            steps.long_line(5 * 2**20),
            steps.write_bytes(b"bad \xff\xfe bytes\n"),
            steps.time_large(50),
            steps.log("sent"),
            steps.wait_for_variable("memory-read"),
            steps.write("no final newline", newline=False),
        ]
    )
    task.wait_until_running()
    wait_for(lambda: "xcom_micros" in task.xcoms or task.done, "the large XCom", 200)
    sidecar = site.cluster.node.pids(site.namespace, site.pod_of(task), "sidecar")[0]
    peaks = [peak_mib(pid) for pid in (task.ti.pid, sidecar)]
    site.variables["memory-read"] = "yes"

    assert task.wait().state == "success", task.describe()
    *numbered, long, invalid, last = task.events("task.stdout")
    assert numbered == [f"line {number}" for number in range(100_000)]
    assert long == "x" * 5 * 2**20
    assert (invalid[:4], invalid[-6:], last) == ("bad ", " bytes", "no final newline")
    assert max(peaks) < 50, "one of them held the whole XCom"
