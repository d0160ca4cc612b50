"""Who can see what, and whom the relay lets in."""

import hashlib
import json
import os
import socket
import ssl

import jwt
import psutil
import pytest

from devenv.chatter import Chatter
from devenv.cluster.api import Api
from devenv.cluster.pki import Authority
from devenv.jvm_tasks import SECRET, manifest
from devenv.probe import steps
from devenv.waiting import wait_for
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE, Role
from jvmpods_link.protocol.messages import MAX_FRAME, Notice, encode
from jvmpods_link.transport import transfer
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.websocket import WebSocket

TASKS = "jvmtasks.jvmpods.dev"


def test_secrets_reach_no_object_event_pod_log_or_command_line(site):
    markers = {name: f"marker-{os.urandom(8).hex()}" for name in ("worker", "connection")}
    site.airflow.api.connections["db"] = {"password": markers["connection"]}
    script = [steps.report("env"), steps.get_connection("db"), steps.write("", reply_field="password")]
    script += [
        steps.write("", "stderr", reply_field="password"),
        steps.report_file("/jvmpods/trust/token", "ours"),
    ]
    script += [steps.report_file("/var/run/secrets/kubernetes.io/serviceaccount/token", "api")]
    script += [steps.log("read"), steps.wait_for_variable("searched"), steps.system_exit(1)]
    task = site.start(script, worker_env={"AIRFLOW_CONN_WAREHOUSE": markers["worker"]})
    task.wait_for_log("read")
    pod, proxy = site.pod_of(task), psutil.Process(task.ti.pid)
    visible = [*proxy.cmdline(), *proxy.environ().values(), *task.text().split()]
    site.variables["searched"] = "yes"
    task.wait()
    wait_for(lambda: site.pods_of(task)[0]["status"]["phase"] == "Failed", "the pod's last status")

    kinds = (TASKS, "Pod", "Event", "ConfigMap", "Secret", "Lease")
    logs = [site.cluster.pod_log(site.namespace, pod, name) for name in ("task", "sidecar")]
    everything = json.dumps([[site.cluster.list(kind, site.namespace) for kind in kinds], logs])
    everything += site.release.operator_log() + task.text() + json.dumps(task.xcoms)
    assert pod in everything
    assert task.events("task.stdout") == ["***"]
    assert [name for name, marker in markers.items() if marker in everything] == []
    assert (task.xcoms["ours"], task.xcoms["api"]) == (None, None)
    assert len([name for name in task.xcoms["env"] if name.startswith("AIRFLOW")]) == 6
    secret_hash = site.jvm_tasks_of(task)[0]["spec"]["secretHash"]
    assert secret_hash not in [hashlib.sha256(word.encode()).hexdigest() for word in visible]


def test_settings_stand_in_the_jvm_task_and_the_pod_but_files_and_output_do_not(site, tmp_path):
    (tmp_path / "file").write_text("in-files")
    kwargs = {"env": {"A": "in-env"}, "files": [str(tmp_path / "file")]}
    task = site.start(jvm_args=["-Da=in-args", steps.exit_at_boot(3)], **kwargs).wait()
    (stored,) = site.jvm_tasks_of(task)
    for found in (stored, site.pods_of(task)[0]):
        assert all(text in json.dumps(found) for text in ("in-env", "in-args"))
        assert "in-files" not in json.dumps(found)
        assert "probe: exiting at boot" not in json.dumps(found)


def test_the_right_to_create_pods_is_enough_to_name_the_operators_account(cluster, namespace):
    def kubectl(*args):
        cluster.kubectl("create", *args, f"--namespace={namespace}")

    kubectl("serviceaccount", "jvmpods")
    kubectl("role", "pods", "--verb=create", "--resource=pods")
    kubectl("rolebinding", "pods", "--role=pods", f"--serviceaccount={namespace}:default")
    pod = {
        "metadata": {"name": "p"},
        "spec": {"serviceAccountName": "jvmpods", "containers": [{"name": "c", "image": "x"}]},
    }
    user = Api(cluster.kubeconfig_for(namespace, "default"))
    made = user.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
    assert made["spec"]["volumes"][0]["name"].startswith("kube-api-access")


def send_until_hung_up(link, frame):
    """The relay may hang up at a frame's header, before the rest is out."""
    link.send(frame)
    wait_for(lambda: list(link.receive()) and None, "the relay to hang up", 10)


class TestRelayClients:
    @pytest.fixture
    def address(self, site):
        ca = site.cluster.get("ConfigMap", "jvmpods-ca", site.namespace)["data"]["ca.crt"]
        url = site.kwargs()["relay_url"]
        return lambda role, credential, task="": RelayAddress(url, role, lambda: ca, lambda: credential, task)

    @pytest.fixture
    def own_task(self, site):
        """A JvmTask whose secret the test knows, and whose pod is never scheduled."""
        body = manifest(spec={"nodeSelector": {"size": "enormous"}})
        made = site.cluster.create(body, site.namespace)["metadata"]
        yield f"{site.namespace}/{made['name']}/{made['uid']}"
        site.cluster.delete(TASKS, made["name"], site.namespace)

    def token(self, site, pod=None, audience=TOKEN_AUDIENCE):
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}} if pod else {}
        path = f"/api/v1/namespaces/{site.namespace}/serviceaccounts/default/token"
        return site.cluster.request("POST", path, {"spec": {"audiences": [audience], **bound}})["status"][
            "token"
        ]

    def test_bad_clients_are_refused_and_counted_and_no_other_task_notices(self, site, address, own_task):
        chatter = Chatter(site)
        chatter.wait_for_progress()
        pod = site.pod_of(chatter.task)
        victim = site.jvm_tasks_of(chatter.task)[0]["metadata"]
        good = self.token(site, pod)
        claims = jwt.decode(good, options={"verify_signature": False})
        key_id = {"kid": jwt.get_unverified_header(good)["kid"]}
        before = site.release.metrics()
        attempts = [
            address(Role.PROXY, "-", ""),
            address(Role.PROXY, "wrong", own_task),
            address(Role.PROXY, SECRET, f"{site.namespace}/{victim['name']}/{victim['uid']}"),
            address(Role.SIDECAR, SECRET),
            address(Role.SIDECAR, self.token(site)),
            address(Role.SIDECAR, self.token(site, pod, audience="another")),
            address(Role.SIDECAR, jwt.encode(claims, None, "none", key_id)),
            address(Role.SIDECAR, jwt.encode(claims, "x" * 64, "HS256", key_id)),
        ]
        for attempt in attempts:
            with pytest.raises(Refused, match="401"):
                WebSocket(attempt)

        frames = [b"\x03" + bytes(MAX_FRAME), b"\xff", b"\x01not json", encode(Notice({"topic": "stop"}))]
        for frame in frames:
            link = WebSocket(address(Role.LAUNCHER, SECRET, own_task))
            with pytest.raises(OSError, match=r"closed|reset|EOF|Broken pipe"):
                send_until_hung_up(link, frame)

        host, _, port = site.release.relay_address.rpartition(":")
        with (
            socket.create_connection((host, int(port))) as mute,
            address(Role.SIDECAR, "").connect() as halfway,
        ):
            for stalled in (mute, halfway):
                stalled.settimeout(30)
                assert stalled.recv(1) == b""

        after = site.release.metrics()
        causes = {"credential": len(attempts), "frame": len(frames), "handshake": 2}
        keys = {cause: f'jvmpods_relay_refusals_total{{cause="{cause}"}}' for cause in causes}
        assert {cause: after[key] - before[key] for cause, key in keys.items()} == causes
        reconnects = [f'jvmpods_relay_reconnects_total{{role="{role}"}}' for role in ("sidecar", "stand-in")]
        assert [after[key] for key in reconnects] == [before[key] for key in reconnects]
        chatter.finish()

    def test_the_sidecars_token_is_no_use_at_the_api_server(self, site):
        def accepted(**options):
            path, review = "/apis/authentication.k8s.io/v1/tokenreviews", {"token": token, **options}
            return site.cluster.request("POST", path, {"spec": review})["status"].get("authenticated", False)

        task = site.start_blocked(pod_template={"spec": {"automountServiceAccountToken": True}})
        (pod,) = site.pods_of(task)
        sources = {
            entry["name"]: entry.get("projected", {}).get("sources", []) for entry in pod["spec"]["volumes"]
        }
        audiences = {
            found["name"]: [
                part["serviceAccountToken"].get("audience", "the API")
                for mount in found["volumeMounts"]
                for part in sources[mount["name"]]
                if "serviceAccountToken" in part
            ]
            for found in pod["spec"]["containers"]
        }
        assert audiences == {"task": ["the API"], "sidecar": [TOKEN_AUDIENCE]}
        token = self.token(site, pod["metadata"]["name"])
        assert (accepted(), accepted(audiences=[TOKEN_AUDIENCE])) == (False, True)

    def test_a_relay_with_another_ca_is_not_trusted(self, address, own_task):
        stranger = Authority().certificate.decode()
        with pytest.raises(ssl.SSLCertVerificationError):
            WebSocket(address(Role.LAUNCHER, SECRET, own_task)._replace(ca=lambda: stranger))

    def test_the_relay_speaks_no_tls_before_1_3(self, site, address):
        old = ssl.create_default_context(cadata=address(Role.SIDECAR, "").ca())
        old.check_hostname, old.maximum_version = False, ssl.TLSVersion.TLSv1_2
        host, _, port = site.release.relay_address.rpartition(":")
        with (
            socket.create_connection((host, int(port)), 10) as plain,
            pytest.raises((ssl.SSLError, ConnectionResetError)),
        ):
            old.wrap_socket(plain)
        with address(Role.SIDECAR, "").connect() as secure:
            assert secure.version() == "TLSv1.3"

    def test_the_cache_verifies_uploads_and_serves_a_pod_only_its_own_jars(
        self, site, address, own_task, tmp_path
    ):
        (tmp_path / "forged").write_bytes(b"forged")
        worker = address(Role.LAUNCHER, SECRET, own_task)
        with pytest.raises(Refused, match="422"), Client(worker) as client:
            transfer.upload(client, str(tmp_path / "forged"), "0" * 64)

        site.run()
        cached = hashlib.sha256((site.bundle / "probe.jar").read_bytes()).hexdigest()
        pod = f"{own_task.split('/')[1]}-0"
        wait_for(lambda: site.cluster.get("Pod", pod, site.namespace), "the pod")
        for caller in (worker, address(Role.SIDECAR, self.token(site, pod))):
            with pytest.raises(Refused, match="403"), Client(caller) as client:
                transfer.download(client, cached, str(tmp_path / "taken"))
