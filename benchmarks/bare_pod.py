"""The least that starting a JVM in a pod can cost: one made straight through the API, with no operator."""

from __future__ import annotations

import contextlib

from benchmarks.contenders import pod_spec
from benchmarks.listeners import listening
from benchmarks.workload import Workload
from devenv.cluster.api import Object
from devenv.release import Release


class BarePod:
    """Its JAR is on a volume. All is prepared beforehand, so that `start` is what is timed."""

    def __init__(self, release: Release, workload: Workload, stack: contextlib.ExitStack) -> None:
        self._release, self._stack = release, stack
        self._listeners = {name: stack.enter_context(listening()) for name in ("comm", "logs")}
        flags = [f"--{name}=127.0.0.1:{each.getsockname()[1]}" for name, each in self._listeners.items()]
        self._spec = pod_spec(release, ["java", "-classpath", "/jars/bench.jar", workload.main_class, *flags])

    def start(self) -> None:
        """Return once the JVM has connected."""
        create_pod(self._release, self._spec, self._stack)
        for listener in self._listeners.values():
            self._stack.enter_context(listener.accept()[0])


def create_pod(release: Release, spec: Object, stack: contextlib.ExitStack) -> None:
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "bare-"}, "spec": spec}
    name = release.cluster.create(pod, release.namespace)["metadata"]["name"]
    stack.callback(release.cluster.delete, "Pod", name, release.namespace, grace=0)
