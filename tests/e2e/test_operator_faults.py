"""Faults between the operator and the API server, and between the relay and both ends."""

import contextlib
import json
import math
import signal

import pytest

from devenv.chatter import Chatter
from devenv.faults import operator
from devenv.faults.api_proxy import ApiProxy
from devenv.faults.link_proxy import LinkProxy
from devenv.jvm_tasks import manifest
from devenv.probe import steps
from devenv.site import start_record
from devenv.waiting import wait_for
from jvmpods_api.kube.resources import Resource

CREATE_POD = "^POST .*/pods"
FORWARDED = 'jvmpods_relay_bytes_total{role="sidecar"}'
REDIALS = 'jvmpods_relay_reconnects_total{role="sidecar"}'
WRITE = "^(POST|PATCH|DELETE) .*/(pods|jvmtasks|jvmpools)"


@pytest.fixture(scope="module")
def proxies(cluster, module_release):
    with (
        contextlib.closing(ApiProxy(cluster)) as api,
        contextlib.closing(LinkProxy(module_release.relay_address)) as sidecars,
    ):
        operator.divert(module_release, api=api, sidecars=sidecars)
        yield api, sidecars


@pytest.fixture
def api(proxies):
    proxies[0].reset()
    return proxies[0]


@pytest.fixture
def sidecars(proxies):
    proxies[1].refusing = False
    return proxies[1]


@pytest.fixture
def site(module_site, api, sidecars):
    return module_site


def test_an_idle_operator_writes_only_its_lease(site, api):
    site.run(warm_pods=1)
    site.wait_until_warm(1)
    wait_for(lambda: not site.release.tasks() and site.release.pools()[0]["status"]["busy"] == 0, "quiet")
    api.reset()
    wait_for(lambda: api.matching("^PUT .*/leases"), "the Events under way to be written")
    api.reset()
    wait_for(lambda: len(api.matching("^PUT .*/leases")) >= 4, "four renewals")
    assert [call for call in api.calls if call.method != "GET" and "/leases/" not in call.path] == []


def test_throttling_conflicts_errors_and_a_dropped_reply_to_a_create_make_one_pod(site, api):
    conflict = 'Operation cannot be fulfilled on resourcequotas "compute": the object has been modified'
    api.inject(CREATE_POD, status=429, retry_after=1)
    api.inject(CREATE_POD, status=409, message=conflict)
    api.inject(CREATE_POD, status=500)
    dropped = api.inject(CREATE_POD, drop_reply=True)
    task = site.start_blocked()
    first, second, *_ = api.matching(CREATE_POD)
    assert second.at - first.at >= 1
    assert (dropped.hits, len(site.release.task_pods())) == (1, 1)
    assert {"ApiUnavailable", "QuotaFull"} <= {event.partition(":")[0] for event in task.events("jvmpods")}


def test_a_failed_clean_up_is_logged_and_repeated(site, api):
    refusals = api.inject("^DELETE", times=3, status=500, message="no deletes just now")
    site.wait_until_gone(site.run())
    assert refusals.hits == 3
    assert "no deletes just now" in site.release.operator_log()


def test_tasks_run_after_watches_end_with_410_and_429(site, api):
    throttled = api.inject("watch=true", times=4, status=429, retry_after=1)
    api.expire_watches()
    wait_for(lambda: throttled.hits, "a new watch")
    site.wait_until_gone(site.run())


def test_a_pod_that_vanished_while_the_watches_were_silent_is_replaced(site, api):
    task = site.start(pod_template={"spec": {"nodeSelector": {"size": "enormous"}}})
    task.wait_for_log("Unschedulable")
    api.watches_silent = True
    site.cluster.delete("Pod", site.pod_of(task), site.namespace)
    assert "it was deleted" in task.wait_for_log("PodReplaced")["event"]
    api.watches_silent = False


def test_a_task_that_nests_deeper_than_python_parses_fails_alone(site):
    task, kubectl = manifest({"affinity": "nested"}), site.cluster.kubectl
    text = json.dumps(task).replace('"nested"', '{"a":' * 1500 + "1" + "}" * 1500)
    named = "jvmtasks.jvmpods.dev", task["metadata"]["name"], f"--namespace={site.namespace}"
    kubectl("create", "--raw", Resource.TASKS.path(site.namespace), "-f", "-", stdin=text)
    try:
        message = wait_for(lambda: kubectl("get", *named, "--output=jsonpath={.status.message}"), "a reason")
        assert "32 levels" in message
        site.run()
    finally:
        kubectl("delete", *named)


def test_a_task_goes_on_through_an_api_outage_and_cut_or_stalled_links(site, api, sidecars, link_proxy):
    workers = link_proxy(site.release)
    chatter = Chatter(site, relay_url=workers.url)
    chatter.wait_for_progress()
    api.go_down()
    for proxy in (workers, sidecars):
        proxy.cut()
        chatter.wait_for_progress()
    # Noticing a stall takes longer than the Lease lasts, so the operator redials while it may not write.
    accepted = workers.accepted, sidecars.accepted
    workers.stall()
    sidecars.stall()
    wait_for(
        lambda: workers.accepted > accepted[0] and sidecars.accepted > accepted[1], "both ends to redial"
    )
    chatter.wait_for_progress()
    api.down = False
    chatter.finish()
    site.wait_until_gone(chatter.task)


def test_a_task_goes_on_when_all_replicas_lose_the_api_and_when_only_the_leader_does(cluster, new_site):
    site = new_site(replicas=2)
    release = site.release
    with contextlib.closing(ApiProxy(cluster)) as api:
        operator.divert(release, api=api)
        wait_for(lambda: sum(map(operator.is_ready, release.operator_pods())) == 2, "a standby")
        chatter = Chatter(site)
        chatter.wait_for_progress()
        leader = release.leader()

        api.go_down()
        wait_for(lambda: not release.metrics()["jvmpods_leader"], "the leader to stop writing")
        chatter.wait_for_progress()
        assert release.metrics()[REDIALS] == 0

        api.cut_off(leader)
        api.down = False
        wait_for(lambda: release.leader() != leader, "the standby to take the Lease")
        wait_for(lambda: release.metrics()[FORWARDED] or chatter.task.done, "the link to move")
        chatter.wait_for_progress()
        site.run()
        chatter.finish()
        site.wait_until_gone(chatter.task)


def test_a_slow_reader_loses_nothing(site):
    task = site.start(
        [
            steps.log("begun"),
            steps.wait_for_variable("reader-stopped"),
            steps.numbered_lines(4000, prefix="x" * 2000),
        ]
    )
    task.wait_for_log("begun")
    site.variables["reader-stopped"] = "yes"
    task.wait_for_log("x0")
    task.worker.send_signal(signal.SIGSTOP)
    seen = []
    wait_for(
        lambda: seen.append(site.release.metrics()[FORWARDED]) or seen[-3:] == [seen[-1]] * 3,
        "the window to fill",
    )
    task.worker.send_signal(signal.SIGCONT)
    assert task.wait().events("task.stdout") == [f"{'x' * 2000}{number}" for number in range(4000)]


def test_a_sidecar_redials_while_a_mesh_proxy_resets_it_and_with_each_new_token(site, sidecars):
    sidecars.refusing, before = True, sidecars.refused
    chatter = Chatter(site)
    wait_for(lambda: sidecars.refused >= before + 3, "three attempts")
    sidecars.refusing = False
    chatter.wait_for_progress()
    for _ in range(3):
        site.cluster.node.rotate_tokens(site.namespace, site.pod_of(chatter.task))
        site.cluster.node.rotate_tokens(site.namespace, site.release.leader())
        sidecars.cut()
        chatter.wait_for_progress()
    chatter.finish()


def test_a_warm_pod_that_is_lost_between_its_choice_and_its_claim_is_not_used(site, api):
    site.run(warm_pods=1)
    (idle,) = site.wait_until_warm(1)
    wait_for(lambda: not site.release.tasks(), "the first task to go")

    def lose_it(body):
        site.cluster.delete("Pod", idle, site.namespace, grace=0)
        return body

    api.inject(f"^PATCH .*/pods/{idle}", rewrite=lose_it)
    assert start_record(site.run(warm_pods=1))["pod"] != idle


def phase_of(jvm_task):
    return jvm_task.get("status", {}).get("phase", "Pending")


def start_without_ready(site, api, **options):
    """Return a task whose JVM has booted, but whose JvmTask cannot become Ready until `api.reset`."""
    refused = []

    def conflicting(body):
        patch = json.loads(body)
        if patch["status"].get("phase") == "Ready":
            patch["metadata"]["resourceVersion"] = "1"
            refused.append(patch)
        return json.dumps(patch).encode()

    api.inject("^PATCH .*/jvmtasks/.*/status", times=math.inf, rewrite=conflicting)
    task = site.start([steps.write("ran")], **options)
    wait_for(lambda: refused, "a write of Ready")
    assert [phase_of(found) for found in site.jvm_tasks_of(task)] == ["Pending"]
    return task


def test_a_task_waits_until_ready_is_written(site, api):
    task = start_without_ready(site, api)
    assert task.events("task.stdout") == []
    api.reset()
    assert (task.wait().state, task.events("task.stdout")) == ("success", ["ran"]), task.describe()


def test_its_pod_is_still_replaced(site, api):
    task = start_without_ready(site, api)
    site.cluster.delete("Pod", first := site.pod_of(task), site.namespace, grace=0)
    task.wait_for_log("PodReplaced")
    api.reset()
    assert (task.wait().state, task.events("task.stdout")) == ("success", ["ran"]), task.describe()
    assert start_record(task)["pod"] != first


def test_its_launch_still_times_out_with_the_reason(site, api):
    task = start_without_ready(site, api, launch_timeout=10, retries_left=True).wait()
    assert (task.state, task.events("task.stdout")) == ("up_for_retry", []), task.describe()
    assert task.retry_reason.startswith("LaunchTimeout")
    wait_for(lambda: phase_of(site.jvm_tasks_of(task)[0]) == "Failed", "the release")
    assert site.jvm_tasks_of(task)[0]["status"]["reason"] == "LaunchTimeout"


def test_a_reason_that_no_retry_can_mend_still_fails_it_without_one(site, api):
    task = start_without_ready(site, api, retries_left=True)
    api.inject(CREATE_POD, status=400, message='admission webhook "ours" denied the request')
    site.cluster.delete("Pod", site.pod_of(task), site.namespace, grace=0)
    task.wait_for_log("PodRejected")
    assert task.wait().state == "failed", task.describe()


def test_clearing_it_keeps_it_from_running(site, api):
    task = start_without_ready(site, api)
    task.clear()
    api.reset()
    assert task.wait().events("task.stdout") == []
    wait_for(lambda: not site.pods_of(task), "the pod to go")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("start", ["cold", "warm"])
def test_killing_the_operator_after_each_of_its_writes_changes_nothing(site, api, start):
    options = {"warm_pods": 1} if start == "warm" else {}
    if options:
        site.run(**options)
        site.wait_until_warm(1)
        wait_for(lambda: not site.release.tasks(), "the first task to go")
    # A pool's own writes would only multiply the restarts.
    pattern = "^(PATCH|DELETE) .*/(pods|jvmtasks)" if options else WRITE
    kills = api.inject(
        pattern, times=math.inf, drop_reply=True, then=lambda: operator.kill_and_replace(site.release)
    )
    task = site.start([steps.write("ran")], **options).wait(400)
    site.wait_until_gone(task, 200)
    api.reset()
    operator.wait_until_serving(site.release)

    assert (task.state, task.events("task.stdout")) == ("success", ["ran"]), task.describe()
    assert kills.hits >= 5
    assert "PodReplaced" not in task.text()
