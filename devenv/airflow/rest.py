"""A client for the parts of Airflow's REST API that tests and the demo use."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from devenv.probe.steps import Step, script_variable
from devenv.waiting import wait_for

T = TypeVar("T")
Json = dict[str, Any]

_PAGE = 100


class RestError(RuntimeError):
    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"{response.request.method} {response.url}: {response.status_code} {response.text}")
        self.status = response.status_code


class RestApi:
    """`check` is called while waiting, and raises if waiting has become pointless."""

    def __init__(self, url: str, check: Callable[[], None] = lambda: None) -> None:
        self._http = httpx.Client(base_url=f"{url}/api/v2", timeout=120, trust_env=False)
        self._token_url = f"{url}/auth/token"
        self._check = check

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: object = None, **params: Any) -> Any:
        """Call any endpoint under `/api/v2`."""
        headers = {"Accept": "application/json"}
        response = self._http.request(method, path, json=body, params=params, headers=headers)
        if response.status_code == 401 and "Authorization" not in self._http.headers:
            # Airflow 3.1 wants a token even where everyone is an admin, and gives one to anyone.
            token = self._http.get(self._token_url).json()["access_token"]
            self._http.headers["Authorization"] = f"Bearer {token}"
            return self.request(method, path, body, **params)
        if response.is_error:
            raise RestError(response)
        return response.json() if response.content else None

    def find(self, path: str, **params: Any) -> Json | None:
        try:
            return self.request("GET", path, **params)
        except RestError as error:
            if error.status != 404:
                raise
            return None

    def pages(self, path: str, key: str, **params: Any) -> list[Json]:
        items: list[Json] = []
        while True:
            page = self.request("GET", path, limit=_PAGE, offset=len(items), **params)[key]
            items += page
            if len(page) < _PAGE:
                return items

    def wait_for(self, predicate: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        return wait_for(lambda: self._check() or predicate(), what, timeout)

    def is_healthy(self) -> bool:
        try:
            health = self.request("GET", "monitor/health")
        except httpx.TransportError:
            return False
        return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor"))

    def dag(self, dag_id: str) -> Json | None:
        return self.find(_path("dags", dag_id))

    def wait_for_dag(self, dag_id: str, timeout: float = 120) -> Json:
        def parsed() -> Json | None:
            dag = self.dag(dag_id)
            return dag if dag and not dag["is_stale"] else None

        try:
            return self.wait_for(parsed, f"the Dag {dag_id}", timeout)
        except TimeoutError as error:
            error.add_note(f"Import errors: {self.import_errors()}")
            raise

    def reparse(self, dag_id: str) -> None:
        """Ask for the Dag's file to be parsed again soon."""
        self.request("PUT", _path("parseDagFile", self.wait_for_dag(dag_id)["file_token"]))

    def import_errors(self) -> dict[str, str]:
        """Return the messages by path within the bundle."""
        errors = self.pages("importErrors", "import_errors")
        return {error["filename"]: error["stack_trace"] for error in errors}

    def wait_for_import_error(self, filename: str, timeout: float = 120) -> str:
        return self.wait_for(lambda: self.import_errors().get(filename), f"an error in {filename}", timeout)

    def source(self, dag_id: str) -> str:
        """Return what the Code view shows."""
        return self.request("GET", _path("dagSources", dag_id))["content"]

    def structure(self, dag_id: str) -> dict[str, list[str]]:
        """Return each task's id with those directly downstream of it, sorted."""
        tasks = self.request("GET", _path("dags", dag_id, "tasks"))["tasks"]
        return {task["task_id"]: sorted(task["downstream_task_ids"]) for task in tasks}

    def set_variable(self, key: str, value: str) -> None:
        self._upsert("variables", {"key": key, "value": value})

    def variable(self, key: str) -> str | None:
        return (self.find(_path("variables", key)) or {}).get("value")

    def set_connection(self, conn_id: str, conn_type: str = "generic", **fields: Any) -> None:
        self._upsert("connections", {"connection_id": conn_id, "conn_type": conn_type, **fields})

    def set_script(self, dag_id: str, task_id: str, script: Iterable[Step]) -> None:
        """Tell the probe what to do in that task."""
        self.set_variable(*script_variable(dag_id, task_id, script))

    def trigger(self, dag_id: str, *, run_id: str | None = None, conf: Json | None = None) -> DagRun:
        """Wait for the Dag to be parsed, then start a run."""
        self.wait_for_dag(dag_id)
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf or {}}
        return DagRun(
            self, dag_id, self.request("POST", _path("dags", dag_id, "dagRuns"), body)["dag_run_id"]
        )

    def _upsert(self, collection: str, entity: Json) -> None:
        action = {"action": "create", "entities": [entity], "action_on_existence": "overwrite"}
        if errors := self.request("PATCH", collection, {"actions": [action]})["create"]["errors"]:
            raise RuntimeError(f"Cannot write to {collection}: {errors}")


class DagRun:
    """A view of one run. Every call asks Airflow afresh."""

    def __init__(self, api: RestApi, dag_id: str, run_id: str) -> None:
        self.dag_id = dag_id
        self.run_id = run_id
        self._api = api
        self._path = _path("dags", dag_id, "dagRuns", run_id)

    @property
    def state(self) -> str:
        return self._api.request("GET", self._path)["state"]

    def wait(self, timeout: float = 180) -> Self:
        """Wait until the run has succeeded or failed."""
        try:
            self._api.wait_for(lambda: self.state in ("success", "failed"), f"{self._path} to end", timeout)
        except TimeoutError as error:
            error.add_note(self.describe())
            raise
        return self

    def task_instances(self) -> list[Json]:
        return self._api.pages(f"{self._path}/taskInstances", "task_instances")

    def states(self) -> dict[str, str | None]:
        """Return the states by task id; a mapped task's as `id[index]`."""
        return {_name(ti): ti["state"] for ti in self.task_instances()}

    def task_instance(self, task_id: str, map_index: int = -1) -> Json:
        """Its `state_reason` is the supervisor's `retry_reason`."""
        return self._api.request("GET", self._task(task_id, map_index))

    def wait_for_task(self, task_id: str, *states: str, map_index: int = -1, timeout: float = 120) -> Json:
        def reached() -> Json | None:
            ti = self._api.find(self._task(task_id, map_index))
            return ti if ti and ti["state"] in states else None

        return self._api.wait_for(reached, f"{task_id} to be {' or '.join(states)}", timeout)

    def xcom(self, task_id: str, key: str = "return_value", map_index: int = -1) -> Any:
        path = f"{self._task(task_id)}/xcomEntries/{_path(key)}"
        return self._api.request("GET", path, map_index=map_index)["value"]

    def xcoms(self, task_id: str, map_index: int = -1) -> Json:
        entries = self._api.pages(f"{self._task(task_id)}/xcomEntries", "xcom_entries", map_index=map_index)
        return {entry["key"]: self.xcom(task_id, entry["key"], map_index) for entry in entries}

    def links(self, task_id: str, map_index: int = -1) -> Json:
        """Return the addresses of the buttons on the task's page, by their names."""
        return self._api.request("GET", f"{self._task(task_id)}/links", map_index=map_index)["extra_links"]

    def records(self, task_id: str, *, try_number: int | None = None, map_index: int = -1) -> list[Json]:
        """Return the task log so far, by default of the latest try."""
        try_number = try_number or self.task_instance(task_id, map_index)["try_number"]
        log = self._api.find(
            f"{self._task(task_id)}/logs/{try_number}", map_index=map_index, full_content=True
        )
        return log["content"] if log else []

    def events(self, task_id: str, logger: str | None = None, **which: Any) -> list[str]:
        """Return the messages of all loggers or of one, such as `task.stdout`."""
        records = self.records(task_id, **which)
        return [record["event"] for record in records if logger in (None, record.get("logger"))]

    def clear(self, *task_ids: str) -> None:
        """Clear those tasks, or all, in whatever state."""
        body = {
            "dry_run": False,
            "only_failed": False,
            "dag_run_id": self.run_id,
            "task_ids": task_ids or None,
        }
        self._api.request("POST", _path("dags", self.dag_id, "clearTaskInstances"), body)

    def mark(self, task_id: str, state: str, map_index: int = -1) -> None:
        self._api.request("PATCH", self._task(task_id, map_index), {"new_state": state})

    def describe(self) -> str:
        """Return each task's state, and the end of the log of those that have not succeeded."""
        lines = []
        for ti in self.task_instances():
            lines.append(f"{_name(ti)}: {ti['state']}, try {ti['try_number']}")
            if ti["state"] != "success" and ti["try_number"]:
                records = self.records(ti["task_id"], map_index=ti["map_index"])
                lines += [f"  {json.dumps(record)[:1000]}" for record in records[-20:]]
        return "\n".join(lines)

    def _task(self, task_id: str, map_index: int = -1) -> str:
        index = [str(map_index)] if map_index >= 0 else []
        return f"{self._path}/{_path('taskInstances', task_id, *index)}"


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


def _name(ti: Json) -> str:
    return ti["task_id"] if ti["map_index"] < 0 else f"{ti['task_id']}[{ti['map_index']}]"
