"""etcd, the API server, the controllers and the scheduler, on free loopback ports, with no node."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3

from devenv.cluster.api import Api, ApiError
from devenv.cluster.kubeconfig import encode, write_kubeconfig
from devenv.cluster.pki import Authority, KeyPair, token_signing_key
from devenv.processes import Process, free_ports
from devenv.tools import program
from devenv.waiting import wait_for

SERVICE_RANGE = "10.96.0.0/16"
FIRST_SERVICE_IP = "10.96.0.1"
QEMU_HOST_IP = "10.0.2.2"
API_NAMES = (
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
)

_CLIENT_FLAGS = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")


class ControlPlane:
    """A context manager. Keys and data go in `folder`, and each program's output in `logs`."""

    def __init__(
        self,
        folder: Path,
        logs: Path,
        *,
        api_server_flags: Sequence[str] = (),
        controller_flags: Sequence[str] = (),
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.authority = Authority()
        self.ca_file = self._write("ca.crt", self.authority.certificate)
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.address = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.kubeconfig_for("admin", ["system:masters"])
        self.api = Api(self.kubeconfig)
        self._logs = logs
        self._api_server_flags = api_server_flags
        self._controller_flags = controller_flags
        self._signing_key = self._write("tokens.key", token_signing_key())
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._start_etcd()
            self._start_api_server()
            wait_for(self._api_is_ready, "the API server", timeout=180)
            self._start_controllers()
            wait_for(self._controllers_work, "the controllers", timeout=180)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        # The data is thrown away, and a graceful API server would wait for its watchers.
        with contextlib.ExitStack() as stack:
            for process in self._processes:
                stack.callback(process.kill)

    def check_running(self) -> None:
        for process in self._processes:
            process.check_running()

    def kubeconfig_for(self, user: str, groups: Sequence[str] = (), *, server: str | None = None) -> Path:
        """Write a self-contained kubeconfig, for example for `system:node:NAME` in `system:nodes`."""
        pair = self.authority.issue(user, groups=groups)
        return write_kubeconfig(
            self.folder / f"{user.replace(':', '-')}.kubeconfig",
            server=server or self.address,
            ca=self.authority.certificate,
            user={"client-certificate-data": encode(pair.certificate), "client-key-data": encode(pair.key)},
        )

    def _start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )

    def _start_api_server(self) -> None:
        hosts = ["127.0.0.1", "localhost", QEMU_HOST_IP, FIRST_SERVICE_IP, *API_NAMES]
        serving = self._write_pair("serving", self.authority.issue("kube-apiserver", hosts=hosts))
        client = self._write_pair("client", self.authority.issue("kube-apiserver", groups=["system:masters"]))
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",  # A loopback address cannot be an endpoint.
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged",
            # This etcd is too old for it, and a watch with no resourceVersion, as Spark makes, would fail.
            "--feature-gates=WatchList=false",
            f"--client-ca-file={self.ca_file}",
            f"--tls-cert-file={serving[0]}",
            f"--tls-private-key-file={serving[1]}",
            f"--kubelet-client-certificate={client[0]}",
            f"--kubelet-client-key={client[1]}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--service-account-issuer=https://{API_NAMES[-1]}",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            "--max-requests-inflight=2000",
            "--max-mutating-requests-inflight=1000",
            "--profiling=false",
            *self._api_server_flags,
        )

    def _start_controllers(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig_for('system:kube-controller-manager')}",
            *_CLIENT_FLAGS,
            "--use-service-account-credentials",
            f"--service-account-private-key-file={self._signing_key}",
            f"--root-ca-file={self.ca_file}",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",  # The default is created under /usr.
            "--pvclaimbinder-sync-period=2s",
            *self._controller_flags,
        )
        kubeconfig = self.kubeconfig_for("system:kube-scheduler")
        self._start("kube-scheduler", f"--kubeconfig={kubeconfig}", *_CLIENT_FLAGS)

    def _start(self, name: str, *flags: str) -> None:
        # Not our whole environment: proxy and ETCD_* variables would change what these do.
        env = {"PATH": os.defpath}
        if name == "etcd" and os.uname().machine == "aarch64":
            env["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        self._processes.append(Process([program(name), *flags], log=self._logs / f"{name}.log", env=env))

    def _api_is_ready(self) -> bool:
        self.check_running()
        try:
            return self.api.request("GET", "/readyz") == "ok"
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def _controllers_work(self) -> bool:
        self.check_running()
        return self.api.get("ServiceAccount", "default", "default") is not None

    def _write_pair(self, name: str, pair: KeyPair) -> tuple[Path, Path]:
        return self._write(f"{name}.crt", pair.certificate), self._write(f"{name}.key", pair.key)

    def _write(self, name: str, content: bytes) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path
