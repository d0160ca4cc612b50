"""The output of a JVM that cannot start reaches its user, and nothing that others can read."""

import json

from devenv import probe
from devenv.site import assert_failed
from devenv.waiting import wait_for


def test_a_failed_boot_is_quoted_only_in_the_task_log_and_without_a_secrets_value(site, tmp_path):
    data = {"JAVA_TOOL_OPTIONS": "-Xss1m\n-Djavax.net.ssl.keyStorePassword=hunter2\n"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "allowed-tls"}, "stringData": data}
    site.cluster.create(secret, site.namespace)
    template = {"spec": {"containers": [{"name": "task", "envFrom": [{"secretRef": secret["metadata"]}]}]}}
    probe.write_jar(tmp_path / "probe.jar", manifest={"Main-Class": "no.Such"})
    task = site.start(bundle=tmp_path, pod_template=template, retries_left=True)
    printed = "keyStorePassword=***", "Could not find or load main class no.Such"
    assert_failed(task, "JvmFailedToStart", "Correct `main_class`", *printed, retried=False)
    assert "hunter2" not in task.text() + task.retry_reason

    wait_for(lambda: site.pods_of(task)[0]["status"]["phase"] == "Failed", "the pod's end")
    (failed,), (pod,) = site.jvm_tasks_of(task), site.pods_of(task)
    about = f"involvedObject.uid={failed['metadata']['uid']},type=Warning"
    events = wait_for(lambda: site.cluster.list("Event", site.namespace, fields=about), "the Event")
    logs = [
        site.cluster.pod_log(site.namespace, pod["metadata"]["name"], name) for name in ("task", "sidecar")
    ]
    public = json.dumps([failed, pod, events, logs, site.release.operator_log()])
    assert [words for words in ("hunter2", "Picked up", "Could not find") if words in public] == []
