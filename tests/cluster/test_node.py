"""The test cluster does what the other tests rely on. What needs no controls also holds for a kubelet."""

from __future__ import annotations

import signal
from pathlib import Path
from typing import Any

import jwt
import pytest
import urllib3

from devenv.cluster import ApiError, Cluster
from devenv.cluster.api import Api, Object
from devenv.node.controls import NodeError
from devenv.waiting import wait_for

IDLE = "trap 'echo terminated; exit 3' TERM; echo up; while :; do sleep 1 & wait; done"


class Pods:
    """Makes and reads the pods of one namespace. Each has a container called `main`."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self.cluster = cluster
        self.namespace = namespace

    def create(self, kind: str, name: str, **content: Any) -> Object:
        metadata = {"name": name, "labels": {"app": name}}
        return self.cluster.create(
            {"apiVersion": "v1", "kind": kind, "metadata": metadata, **content}, self.namespace
        )

    def shell(self, script: str, **fields: Any) -> Object:
        image = self.cluster.java_image()
        return {"name": "main", "image": image, "command": ["/bin/sh", "-c", script], **fields}

    def start(self, name: str, *containers: Object, **spec: Any) -> Object:
        defaults = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 2}
        return self.create("Pod", name, spec={**defaults, "containers": containers, **spec})

    def status(self, name: str) -> Object:
        return self.cluster.get("Pod", name, self.namespace)["status"]

    def main(self, name: str) -> Object:
        statuses = self.status(name).get("containerStatuses", [])
        return next((each for each in statuses if each["name"] == "main"), {"state": {}})

    def state(self, name: str, state: str) -> Object:
        return wait_for(lambda: self.main(name)["state"].get(state), f"{name} to be {state}")

    def ended(self, name: str) -> Object:
        wait_for(lambda: self.status(name)["phase"] in ("Succeeded", "Failed"), f"{name} to end")
        return self.status(name)

    def log(self, name: str) -> str:
        return self.cluster.pod_log(self.namespace, name, "main")

    def logged(self, name: str, text: str) -> None:
        self.state(name, "running")
        wait_for(lambda: text in self.log(name), f"{name} to log {text!r}")

    def event(self, name: str, text: str) -> None:
        def messages() -> str:
            events = self.cluster.list("Event", self.namespace, fields=f"involvedObject.name={name}")
            return "\n".join(event["message"] for event in events)

        wait_for(lambda: text in messages(), f"an Event of {name} with {text!r}")


@pytest.fixture
def pods(cluster: Cluster, namespace: str) -> Pods:
    return Pods(cluster, namespace)


def test_command_and_variables(pods: Pods) -> None:
    pods.create("Secret", "s", stringData={"key": "hush"})
    pods.create("ConfigMap", "c", data={"COLOUR": "red"})
    container = pods.shell(
        'echo $$$$ "$PWD" "$@"',
        args=["sh", "$(BOTH)", "$$(BOTH)", "$(UNSET)", "$(UID)", "$(MIB)"],
        workingDir="/not/there",
        resources={"limits": {"memory": "1Gi"}},
        envFrom=[{"configMapRef": {"name": "c"}, "prefix": "MY_"}],
        env=[
            {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}},
            {"name": "BOTH", "value": "$(SECRET)-$(MY_COLOUR)"},
            {"name": "UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
            {
                "name": "MIB",
                "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
            },
        ],
    )
    uid = pods.start("p", container)["metadata"]["uid"]
    assert pods.ended("p")["phase"] == "Succeeded"
    assert pods.log("p") == f"1 /not/there hush-red $(BOTH) $(UNSET) {uid} 1024\n"


def test_images(cluster: Cluster, pods: Pods) -> None:
    expected = {
        "java17": (cluster.java_image(17), ["java", "-version"], 'version "17'),
        "java21": (cluster.java_image(21), ["java", "-version"], 'version "21'),
        "bare": (cluster.shell_less_java_image, ["java", "-version"], 'version "21'),
        "operator": (cluster.operator_image, ["python", "-c", "import jvmpods_link; print('ok')"], "ok"),
    }
    for name, (image, command, _) in expected.items():
        pods.start(name, pods.shell("", image=image, command=command))
    pods.start("no-shell", pods.shell("true", image=cluster.shell_less_java_image))
    for name, (_, _, output) in expected.items():
        assert pods.ended(name)["phase"] == "Succeeded", pods.log(name)
        assert output in pods.log(name)
    failure = pods.state("no-shell", "terminated")
    assert (failure["reason"], failure["exitCode"]) == ("StartError", 128)
    assert "/bin/sh" in failure["message"]


def test_busybox_runs_where_there_is_no_shell(cluster: Cluster, pods: Pods) -> None:
    cluster.require_busybox()
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    copy = pods.shell("cp /usr/local/lib/jvmpods/busybox /shared/sh", name="copy", **shared)
    main = pods.shell(
        "", image=cluster.shell_less_java_image, command=["/shared/sh", "-c", "echo hi"], **shared
    )
    init = [copy | {"image": cluster.operator_image}]
    pods.start("p", main, initContainers=init, volumes=[{"name": "shared", "emptyDir": {}}])
    assert pods.ended("p")["phase"] == "Succeeded"
    assert pods.log("p") == "hi\n"


def test_volumes(cluster: Cluster, namespace: str, pods: Pods, tmp_path: Path) -> None:
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "file").write_text("claimed\n")
    cluster.claim(namespace, "jars", tmp_path)
    shared = {"name": "shared", "mountPath": "/shared"}
    jars = {"name": "jars", "mountPath": "/usr/lib/new/jars", "subPath": "sub", "readOnly": True}
    script = f"""cat /shared/fifo /usr/lib/new/jars/file
        for path in /usr/lib/new/jars/x /tmp/x; do touch $path 2>/dev/null || echo read-only; done
        ls {tmp_path} {__file__} 2>/dev/null; true"""
    pods.start(
        "p",
        pods.shell(script, volumeMounts=[shared, jars], securityContext={"readOnlyRootFilesystem": True}),
        pods.shell("echo piped > /shared/fifo", name="other", volumeMounts=[shared]),
        initContainers=[pods.shell("mkfifo /shared/fifo", name="init", volumeMounts=[shared])],
        volumes=[
            {"name": "shared", "emptyDir": {}},
            {"name": "jars", "persistentVolumeClaim": {"claimName": "jars"}},
        ],
    )
    assert pods.ended("p")["phase"] == "Succeeded"
    assert pods.log("p").split() == ["piped", "claimed", "read-only", "read-only"]


def test_projections_follow_their_sources(cluster: Cluster, namespace: str, pods: Pods) -> None:
    node = cluster.node  # A kubelet takes up to a minute.
    sources = [{"configMap": {"name": "c"}}, {"serviceAccountToken": {"audience": "us", "path": "token"}}]
    script = "while :; do cat /in/word /in/token; echo; sleep 0.1; done"
    container = pods.shell(script, volumeMounts=[{"name": "in", "mountPath": "/in"}])
    pod = pods.start("p", container, volumes=[{"name": "in", "projected": {"sources": sources}}])
    pods.event("p", 'configmap "c" not found')
    pods.create("ConfigMap", "c", data={"word": "first "})
    pods.logged("p", "first ")
    token = pods.log("p").split()[1]
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims["aud"] == ["us"]
    assert claims["kubernetes.io"]["pod"]["uid"] == pod["metadata"]["uid"]
    node.rotate_tokens(namespace, "p")
    cluster.patch("ConfigMap", "c", {"data": {"word": "second "}}, namespace)
    pods.logged("p", "second ey")
    assert f"second {token}" not in pods.log("p")


def test_service_reaches_a_ready_pod(cluster: Cluster, namespace: str, pods: Pods) -> None:
    server = pods.shell(
        "exec python -m http.server --bind $(IP) --directory /etc 8123",
        image=cluster.operator_image,
        env=[{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        ports=[{"name": "web", "containerPort": 8123}],
        readinessProbe={"httpGet": {"port": "web", "path": "/hosts"}, "periodSeconds": 1},
        livenessProbe={"tcpSocket": {"port": "web"}, "initialDelaySeconds": 20},
    )
    pods.start("web", server)
    pods.create(
        "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 8124, "targetPort": "web"}]}
    )
    wait_for(lambda: pods.main("web").get("ready"), "the server to be ready")
    assert urllib3.request("GET", f"http://{cluster.service_address(namespace, 'web', 8124)}/").status == 200

    names = ["web", *(f"web.{namespace}{end}" for end in ("", ".svc", ".svc.cluster.local"))]
    script = f"""
import os, ssl, urllib.request as r
print(*[r.urlopen(f"http://{{name}}:8124/").status for name in {names}])
trust = ssl.create_default_context(cafile="/var/run/secrets/kubernetes.io/serviceaccount/ca.crt")
api = "https://{{KUBERNETES_SERVICE_HOST}}:{{KUBERNETES_SERVICE_PORT}}/version".format(**os.environ)
print(r.urlopen(api, context=trust).status)"""
    pods.start("client", pods.shell("", image=cluster.operator_image, command=["python", "-c", script]))
    pods.ended("client")
    assert pods.log("client").split() == ["200"] * 5


def test_a_bypassed_service_is_its_pod_unless_an_alias_says_otherwise(cluster, namespace, pods):
    node = cluster.node
    pods.start("web", pods.shell(IDLE))
    ports = [{"name": "same", "port": 8123}, {"name": "other", "port": 8124, "targetPort": 8123}]
    pods.create("Service", "web", spec={"selector": {"app": "web"}, "ports": ports})
    wait_for(lambda: pods.main("web").get("ready"), "the server to be ready")
    with pytest.raises(NodeError, match="listens on the port 8124 itself"):
        node.bypass_forwarder(namespace, "web", 8124)
    pod_ip, forwarder_ip = node.bypass_forwarder(namespace, "web", 8123)
    assert pods.status("web")["podIP"] == pod_ip != forwarder_ip

    script = "import socket; print(socket.getaddrinfo('web', 8123)[0][4][0])"
    client = pods.shell("", image=cluster.operator_image, command=["python", "-c", script])
    pods.start("direct", client)
    pods.start("aliased", client, hostAliases=[{"ip": forwarder_ip, "hostnames": ["web"]}])
    for name, address in (("direct", pod_ip), ("aliased", forwarder_ip)):
        pods.ended(name)
        assert pods.log(name).strip() == address


def test_endings(cluster: Cluster, namespace: str, pods: Pods) -> None:
    pods.start("message", pods.shell("printf why > /dev/termination-log; exit 7"))
    pods.start("fallback", pods.shell("echo oops; exit 1", terminationMessagePolicy="FallbackToLogsOnError"))
    pods.start("polite", pods.shell(IDLE), activeDeadlineSeconds=3)
    pods.start("deaf", pods.shell("exec sleep 600"), activeDeadlineSeconds=3)
    pods.start("again", pods.shell("exit 1"), restartPolicy="OnFailure")
    pods.start("deleted", pods.shell(IDLE))
    pods.logged("deleted", "up")
    cluster.delete("Pod", "deleted", namespace)

    assert pods.state("message", "terminated").items() >= {"exitCode": 7, "message": "why"}.items()
    assert pods.state("fallback", "terminated")["message"] == "oops\n"
    assert pods.ended("polite")["reason"] == "DeadlineExceeded"
    assert pods.state("polite", "terminated")["exitCode"] == 3
    assert pods.state("deaf", "terminated")["exitCode"] == 137
    wait_for(lambda: pods.main("again").get("restartCount"), "a restart")
    wait_for(lambda: not cluster.get("Pod", "deleted", namespace), "the pod to go")


def test_containers_that_cannot_start(cluster: Cluster, namespace: str, pods: Pods) -> None:
    node = cluster.node  # No real registry is asked.
    pods.create("Secret", "s", stringData={})
    no_key = [{"name": "X", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    throttled = f"throttled:{namespace}"
    cases = {
        "invalid": ({"image": "Not Valid"}, "InvalidImageName", "invalid reference format"),
        "never": ({"image": "absent:1", "imagePullPolicy": "Never"}, "ErrImageNeverPull", "Never"),
        "absent": ({"image": "absent:1"}, "ImagePullBackOff", "not found"),
        "throttled": ({"image": throttled}, "ImagePullBackOff", "429 Too Many Requests"),
        "no-key": ({"env": no_key}, "CreateContainerConfigError", "couldn't find key k in Secret"),
        "root": ({"securityContext": {"runAsNonRoot": True}}, "CreateContainerConfigError", "as root"),
    }
    for name, (fields, _, _) in cases.items():
        pods.start(name, pods.shell("true", **fields))
    for name, (_, reason, words) in cases.items():
        wait_for(lambda n=name, r=reason: pods.state(n, "waiting")["reason"] == r, f"{name} to show {reason}")
        pods.event(name, words)
    node.publish_image(throttled, like=cluster.java_image())
    assert pods.ended("throttled")["phase"] == "Succeeded"


def test_controls(cluster: Cluster, namespace: str, pods: Pods) -> None:
    node = cluster.node
    names = ("signalled", "oom", "evicted", "lost")
    for name in names:
        pods.start(name, pods.shell(IDLE))
    for name in names:
        pods.logged(name, "up")
    node.lose(namespace, "lost")
    cluster.delete("Pod", "lost", namespace)
    node.kill(namespace, "signalled", "main", signal.SIGTERM)
    node.oom_kill(namespace, "oom", "main", reason_after=1, exit_code=0)
    node.evict(namespace, "evicted")

    assert pods.state("signalled", "terminated")["exitCode"] == 3
    wait_for(lambda: pods.state("oom", "terminated")["reason"] == "OOMKilled", "the late reason")
    assert pods.state("oom", "terminated")["exitCode"] == 0
    assert pods.ended("evicted")["reason"] == "Evicted"
    assert pods.status("lost")["phase"] == "Running"
    first = node.pids(namespace, "lost", "main")[0]
    assert "(stopped)" in Path(f"/proc/{first}/status").read_text()
    node.recover(namespace, "lost")
    wait_for(lambda: not cluster.get("Pod", "lost", namespace), "the pod to go")
    assert not Path(f"/proc/{first}").exists()


def test_an_account_has_only_its_own_rights(cluster: Cluster, namespace: str) -> None:
    with pytest.raises(ApiError, match="403"):
        Api(cluster.kubeconfig_for(namespace, "default")).list("Pod", namespace)
    assert "default" in cluster.kubectl("get", "serviceaccounts", "--namespace", namespace)
    assert cluster.helm("list", "--short", "--namespace", namespace) == ""
