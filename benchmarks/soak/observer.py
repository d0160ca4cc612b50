"""Sees each version of the namespace's objects, and the operator's output, since none of them lasts."""

from __future__ import annotations

import threading

import urllib3

from benchmarks.soak import leaks
from devenv.cluster.api import Object
from devenv.release import Release
from devenv.site import instance_id
from devenv.waiting import wait_for


class Observer:
    def __init__(self, release: Release) -> None:
        self.leaks = leaks.Leaks()
        self.secret_hashes: set[str] = set()
        self._release = release
        self._tries_by_pod: dict[str, str | None] = {}
        self._closed = False
        for kind in leaks.KINDS:
            threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def try_of(self, pod: str) -> str:
        """Return the id of the try for which that pod was started or claimed."""
        return wait_for(lambda: self._tries_by_pod.get(pod), f"a JvmTask that names the pod {pod}")

    def read_operator_log(self) -> None:
        """Call this before each kill: a node keeps the output of only two runs of a container."""
        cluster, namespace = self._release.cluster, self._release.namespace
        for pod in self._release.operator_pods():
            for previous in (True, False):
                log = cluster.pod_log(namespace, pod["metadata"]["name"], "operator", previous=previous)
                self.leaks.search(leaks.OPERATOR_LOG, log)

    def _follow(self, kind: str) -> None:
        cluster, namespace = self._release.cluster, self._release.namespace
        resource = "jvmtasks.jvmpods.dev" if kind == "JvmTask" else kind
        while not self._closed:
            try:
                with cluster.watch(resource, namespace) as events:
                    for found in cluster.list(resource, namespace):
                        self._see(kind, found)
                    for event in events:
                        if self._closed:
                            return
                        if event["type"] != "ERROR":
                            self._see(kind, event["object"])
            except urllib3.exceptions.HTTPError:
                pass  # A quiet watch times out.

    def _see(self, kind: str, found: Object) -> None:
        self.leaks.search(kind, found)
        if kind == "JvmTask":
            self.secret_hashes.add(found["spec"]["secretHash"])
            if pod := found.get("status", {}).get("podName"):
                self._tries_by_pod[pod] = instance_id(found)
