"""A small blocking Kubernetes client that speaks dicts."""

from __future__ import annotations

import builtins
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import urllib3

from devenv.cluster.kubeconfig import Kubeconfig

Object = dict[str, Any]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, status: int, body: str) -> None:
        try:
            self.message: str = json.loads(body)["message"]
        except (ValueError, KeyError):
            self.message = body
        self.status = status
        super().__init__(f"{status}: {self.message}")


class _Resource(NamedTuple):
    prefix: str
    plural: str
    namespaced: bool


class Api:
    """Safe to share between threads. A `kind` is "Pod", "pods" or "jvmtasks.jvmpods.dev", as for kubectl."""

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self._config = Kubeconfig(kubeconfig)
        self.api_address = self._config.server
        self._http = urllib3.PoolManager(ssl_context=self._config.ssl_context(), maxsize=32, timeout=60)
        self._resources: dict[str, _Resource] = {}

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """Return the object, or None if there is none."""
        return self._unless_absent("GET", self._path(kind, namespace, name))

    def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return self.request("GET", f"{self._path(kind, namespace)}?{query}")["items"]

    def create(self, manifest: Object, namespace: str | None = None) -> Object:
        namespace = namespace or manifest["metadata"].get("namespace")
        group = manifest["apiVersion"].rpartition("/")[0]
        path = self._path(f"{manifest['kind']}.{group}", namespace)
        return self.request("POST", f"{path}?fieldValidation=Strict", manifest)

    def patch(
        self,
        kind: str,
        name: str,
        patch: Object | builtins.list[Object],
        namespace: str | None = None,
        *,
        subresource: str = "",
    ) -> Object:
        """Apply a merge patch (a dict) or a JSON patch (a list)."""
        style = "merge" if isinstance(patch, dict) else "json"
        path = self._path(kind, namespace, name, subresource)
        return self.request("PATCH", path, patch, {"Content-Type": f"application/{style}-patch+json"})

    def delete(self, kind: str, name: str, namespace: str | None = None, *, grace: int | None = None) -> None:
        """Ask for the object's deletion, if it exists, without waiting."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        self._unless_absent("DELETE", self._path(kind, namespace, name), options)

    @contextlib.contextmanager
    def watch(self, kind: str, namespace: str) -> Iterator[Iterator[Object]]:
        """Yield the events from now on."""
        path = self._path(kind, namespace)
        version = self.request("GET", path)["metadata"]["resourceVersion"]
        url = f"{self.api_address}{path}?watch=1&resourceVersion={version}"
        with self._http.request(
            "GET", url, headers=self._config.headers(), preload_content=False
        ) as response:
            yield map(json.loads, response)

    def request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Any:
        """Call any path. The answer is decoded if it is JSON, and text otherwise."""
        response = self._http.request(
            method,
            self.api_address + path,
            body=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json", **self._config.headers(), **(headers or {})},
            retries=urllib3.Retry(total=3, connect=0, raise_on_status=False),
        )
        text = response.data.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(response.status, text)
        return json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def _unless_absent(self, method: str, path: str, body: object = None) -> Object | None:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _path(self, kind: str, namespace: str | None, name: str = "", subresource: str = "") -> str:
        key = kind.lower()
        if key not in self._resources:
            self._discover()
        if key not in self._resources:
            raise LookupError(f"The cluster has no resource called {kind}")
        prefix, plural, namespaced = self._resources[key]
        if namespaced and name and not namespace:
            raise ValueError(f"{kind} {name} needs a namespace")
        scope = f"namespaces/{namespace}" if namespaced and namespace else ""
        return "/".join(filter(None, [prefix, scope, plural, name, subresource]))

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
                group_name = group["metadata"].get("name", "")
                preferred = group["versions"][0]
                prefix = "/".join(filter(None, [root, group_name, preferred["version"]]))
                for found in preferred.get("resources", []):
                    resource = _Resource(prefix, found["resource"], found["scope"] == "Namespaced")
                    for name in (found["resource"], found["responseKind"]["kind"].lower()):
                        self._resources.setdefault(name, resource)
                        self._resources[f"{name}.{group_name}"] = resource
