"""What every kind of cluster offers to a test."""

from __future__ import annotations

import abc
import os
import secrets
import subprocess
import unittest
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlencode

from devenv import images, spark
from devenv.cluster.api import Api, Object
from devenv.cluster.kubeconfig import write_kubeconfig
from devenv.node.controls import NodeControls
from devenv.tools import program
from devenv.waiting import wait_for


class Cluster(Api, abc.ABC):
    """A handle on a running cluster, as its administrator. `folder` is scratch space that goes with it."""

    kind_name: ClassVar[str]
    operator_image = images.OPERATOR

    def __init__(self, kubeconfig: str | Path, folder: str | Path) -> None:
        super().__init__(Path(kubeconfig))
        self.folder = Path(folder)

    def coordinates(self) -> dict[str, str]:
        """Return the arguments with which another process can make a handle of this class."""
        return {"kubeconfig": str(self.kubeconfig), "folder": str(self.folder)}

    def close(self) -> None:
        """Free what this handle holds. The cluster goes on."""
        self._http.clear()

    def java_image(self, version: int = 21) -> str:
        return images.JAVA[version]

    def spark_image(self, major: int = 4) -> str:
        return spark.image_name(major)

    @property
    def shell_less_java_image(self) -> str:
        return images.SHELL_LESS_JAVA

    @property
    def node(self) -> NodeControls:
        raise unittest.SkipTest(f"The {self.kind_name} cluster has no controls for its node")

    def require_busybox(self) -> None:
        """Skip the test unless the operator's image holds BusyBox."""

    @abc.abstractmethod
    def service_address(self, namespace: str, name: str, port: int) -> str:
        """Return the loopback `host:port` by which a process outside the cluster reaches a Service."""

    @abc.abstractmethod
    def path_on_node(self, host_folder: Path) -> str:
        """Return where the node sees a folder of this machine."""

    def kubectl(self, *args: str | Path, stdin: str = "", check: bool = True, timeout: float = 300) -> str:
        """Return kubectl's stdout. A failure raises, or without `check` returns stderr too."""
        return self._run("kubectl", args, stdin, check, timeout)

    def helm(self, *args: str | Path, stdin: str = "", check: bool = True, timeout: float = 600) -> str:
        """As `kubectl`."""
        return self._run("helm", args, stdin, check, timeout)

    def create_namespace(self, name: str | None = None, *, labels: dict[str, str] | None = None) -> str:
        """Create a namespace, by default with a random name, and wait until pods can be made in it."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        wait_for(lambda: self.get("ServiceAccount", "default", name), f"the default account of {name}")
        return name

    def delete_namespace(self, name: str) -> None:
        """Ask for a namespace's deletion, without waiting."""
        self.delete("Namespace", name)

    def kubeconfig_for(self, namespace: str, service_account: str, *, server: str | None = None) -> Path:
        """Write a kubeconfig with just the rights of an existing account, and its namespace as default."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        answer = self.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
        return write_kubeconfig(
            self.folder / f"{namespace}.{service_account}.{secrets.token_hex(4)}.kubeconfig",
            server=server or self.api_address,
            ca=self._config.ca,
            user={"token": answer["status"]["token"]},
            namespace=namespace,
        )

    def claim(self, namespace: str, name: str, host_folder: Path) -> str:
        """Make a bound PersistentVolumeClaim whose content is `host_folder`, and return its name."""
        volume = f"{namespace}-{name}-{secrets.token_hex(4)}"
        size = {"storage": "1Gi"}
        shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        owner = self.request("GET", f"/api/v1/namespaces/{namespace}")["metadata"]["uid"]
        owners = [{"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": owner}]
        source = {"path": self.path_on_node(Path(host_folder).absolute()), "type": "Directory"}
        reserved = {"namespace": namespace, "name": name}
        self.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": volume, "ownerReferences": owners},
                "spec": {**shared, "capacity": size, "hostPath": source, "claimRef": reserved},
            }
        )
        self.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": reserved,
                "spec": {**shared, "resources": {"requests": size}, "volumeName": volume},
            }
        )
        wait_for(
            lambda: _phase(self.get("PersistentVolumeClaim", name, namespace)) == "Bound",
            f"the claim {name} to be bound",
        )
        return name

    def pod_log(self, namespace: str, pod: str, container: str, *, previous: bool = False) -> str:
        query = urlencode({"container": container, "previous": str(previous).lower()})
        return self.request("GET", f"/api/v1/namespaces/{namespace}/pods/{pod}/log?{query}")

    def _run(self, name: str, args: tuple[str | Path, ...], stdin: str, check: bool, timeout: float) -> str:
        env = {**os.environ, "KUBECONFIG": str(self.kubeconfig)}
        for variable in ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"):
            env[variable] = str(self.folder / variable.lower())
        done = subprocess.run(
            [program(name), *args], input=stdin, capture_output=True, text=True, env=env, timeout=timeout
        )
        if done.returncode == 0:
            return done.stdout
        if check:
            raise RuntimeError(f"{name} {' '.join(map(str, args))} failed:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr


def _phase(found: Object | None) -> str | None:
    return found and found["status"].get("phase")
