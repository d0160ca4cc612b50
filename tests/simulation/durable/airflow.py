"""Doubles of what a worker is given: its job, Airflow's state store, and a client of the API server."""

from __future__ import annotations

from types import SimpleNamespace
from typing import NamedTuple

from devenv.jvm_tasks import manifest
from jvmpods_api.models import Instance, Json, PodRecipe, Purpose
from jvmpods_coordinator.config.kwargs import PodKwargs
from jvmpods_coordinator.launch.client import ClusterAccess
from jvmpods_coordinator.launch.request import LaunchRequest
from tests.simulation.api_server import ApiServer

DETACH_TIMEOUT = 120
_SETTINGS = PodKwargs(namespace="one", durable=True, failed_pod_ttl=0, detach_timeout=DETACH_TIMEOUT)


class Job(NamedTuple):
    """Two tries have the same job only if all of these are equal."""

    jar: int = 0
    image: int = 0
    arguments: int = 0
    max_tries: int = 50
    state_store: int = 0

    def request(self, number: int) -> LaunchRequest:
        containers = [{"name": "task", "image": f"java:{self.image}"}]
        recipe = manifest({"terminationGracePeriodSeconds": 5, "containers": containers})["spec"]["pod"]
        jars = [{**recipe["jars"][0], "sha256": f"{self.jar:064}"}]
        pod = PodRecipe.model_validate({**recipe, "jars": jars, "reconnectTimeoutSeconds": 100})
        instance = Instance(id=str(number), key="a", dag_id="d", task_id="t", run_id="r", try_number=number)
        return LaunchRequest(Purpose.TASK, "job", pod, SimpleNamespace(settings=_SETTINGS), {}, instance)


class StateStore(dict):
    set = dict.__setitem__


class WorkerClient:
    access = ClusterAccess()
    server = "https://simulated"

    def __init__(self, server: ApiServer) -> None:
        self._server = server

    def request(self, method: str, path: str, body: Json | None = None, *, timeout: float) -> Json:
        namespace, plural, *name = path.partition("?")[0].partition("/namespaces/")[2].split("/")
        if method == "POST":
            return self._server.create((plural, namespace, body["metadata"]["name"]), body)
        key = plural, namespace, name[0]
        return self._server.get(key) if method == "GET" else self._server.patch(key, body)
