"""The process node says of a pod what the real kubelet said of the same pod."""

import contextlib
import json

from tests.support.tools import ROOT
from tests.support.waiting import wait_for

RECORDINGS = ROOT / "tests" / "data" / "kubelet"
CASES = [
    *(path.stem for kind in ("configmap", "secret") for path in RECORDINGS.glob(f"missing-{kind}-*.json")),
    *("exit-code-3", "exit-code-137-without-oom", "succeeded", "no-shell"),
    *("image-never-pull", "invalid-image-name", "pull-404-backoff", "pull-429-backoff"),
]


def account(pod, events):
    """The state of the container `task`, and the warnings."""
    statuses = pod["status"].get("containerStatuses", [])
    state = next((status["state"] for status in statuses if status["name"] == "task"), {})
    ended = {
        kind: [told.get(key) for key in ("reason", "message", "exitCode")] for kind, told in state.items()
    }
    warnings = {(event["reason"], event["message"]) for event in events if event["type"] == "Warning"}
    return pod["status"]["phase"], ended, warnings


def test_statuses_and_events_are_word_for_word(cluster, namespace):
    assert cluster.node
    for kind in ("Secret", "ConfigMap"):
        cluster.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": "present"}}, namespace)
    expected = {}
    for name in CASES:
        text = (RECORDINGS / f"{name}.json").read_text().replace("tasks/present", f"{namespace}/present")
        text = text.replace("localhost/busybox:static", cluster.java_image())
        recording = json.loads(text.replace("localhost/jre:no-shell", cluster.shell_less_java_image))
        spec = {**recording["pod"]["spec"], "nodeName": None, "terminationGracePeriodSeconds": 1}
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}, namespace
        )
        expected[name] = account(recording["pod"], recording["events"])

    found = {}

    def agrees():
        events = cluster.list("Event", namespace)
        for pod in cluster.list("Pod", namespace):
            name = pod["metadata"]["name"]
            if found.get(name) != expected[name]:
                found[name] = account(
                    pod, [event for event in events if event["involvedObject"]["name"] == name]
                )
        return found == expected

    with contextlib.suppress(TimeoutError):
        wait_for(agrees, "each pod to reach its recorded state", 40)
    assert found == expected
