"""A fake of the part of Airflow's Execution API that a supervisor uses, in memory and on loopback."""

from __future__ import annotations

import contextlib
import json
import secrets
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import jwt

_CONNECTION_FIELDS = ("host", "schema", "login", "password", "port", "extra")


class TaskKey(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1


@dataclass
class TaskInstance:
    """One try. A test may set `state`: as in Airflow, it decides `start` and heartbeats."""

    key: TaskKey
    try_number: int = 1
    retries_left: bool = False
    state: str = "queued"
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    max_tries: int | None = None
    """By default just enough for `retries_left`. The tries of a task that was not cleared share one value."""
    retry_reason: str | None = None
    pid: int | None = None
    start_requests: int = 0
    heartbeats: int = 0
    reschedules: int = 0
    rendered: dict[str, Any] = field(default_factory=dict)
    reports: list[dict[str, Any]] = field(default_factory=list)
    """Each outcome that a supervisor sent, accepted or not."""
    start_date: str | None = None
    deferral: dict[str, Any] = field(default_factory=dict)
    """The last that was accepted, with the trigger's `classpath` and `trigger_kwargs`."""
    next_method: str | None = None
    next_kwargs: dict[str, Any] | None = None


@dataclass(eq=False)
class Outage:
    subject: str | None
    """The id of the one task instance that it concerns, if not all."""
    answers_late: bool
    requests: int = 0
    over: threading.Event = field(default_factory=threading.Event)


class _Reply(NamedTuple):
    status: int
    body: object = None
    token: str | None = None


def _refusal(status: int, reason: str, **detail: object) -> _Reply:
    return _Reply(status, {"detail": {"reason": reason, "message": reason, **detail}})


class ExecutionApi:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self.connections: dict[str, dict[str, Any]] = {}
        self.xcoms: dict[TaskKey, dict[str, Any]] = {}
        self.state_store: dict[TaskKey, dict[str, Any]] = {}
        self.state_writes: list[Any] = []
        """Every value that the state store has ever held."""
        self.task_instances: dict[str, TaskInstance] = {}
        self._outages: list[Outage] = []
        self._secret = secrets.token_hex(32)
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/execution/"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def token(self, subject: str, lifetime: float = 600, scope: str = "workload") -> str:
        """Return a JWT that is refused after that many seconds."""
        now = time.time()
        claims = {
            "sub": subject,
            "scope": scope,
            "iat": int(now),
            "nbf": int(now),
            "exp": int(now + lifetime),
        }
        return jwt.encode(claims, self._secret, "HS512")

    def slow(self, ti: TaskInstance | None = None) -> contextlib.AbstractContextManager[Outage]:
        """Keep the requests of one try, or of all, waiting until the block ends."""
        return self._outage(Outage(ti and ti.id, answers_late=True))

    def absent(self, ti: TaskInstance | None = None) -> contextlib.AbstractContextManager[Outage]:
        """Hang up on the requests of one try, or of all, until the block ends."""
        return self._outage(Outage(ti and ti.id, answers_late=False))

    def resume(self, ti: TaskInstance, event: Any = None, *, error: str | None = None) -> bool:
        """Queue a deferred try again, as when its trigger has fired or, with `error`, failed or timed out.

        Return False if it is no longer deferred.
        """
        with self._lock:
            if ti.state != "deferred":
                return False
            if error is None:
                ti.next_kwargs = {**(ti.next_kwargs or {}), "event": event}
            else:
                ti.next_method, ti.next_kwargs = "__fail__", {"error": error}
            ti.state = "queued"
            return True

    def reaches(self, token: str) -> bool:
        """Whether a request gets through, which it may do late."""
        for outage in list(self._outages):
            if outage.subject in (None, jwt.decode(token, options={"verify_signature": False})["sub"]):
                outage.requests += 1
                return outage.answers_late and outage.over.wait()
        return True

    def answer(self, method: str, target: str, token: str, body: Any) -> _Reply:
        try:
            caller = jwt.decode(token, self._secret, ["HS512"])["sub"]
        except jwt.InvalidTokenError as error:
            return _Reply(403, {"detail": f"Invalid auth token: {error}"})
        url = urlsplit(target)
        query = parse_qs(url.query)
        with self._lock:
            match method, [unquote(part) for part in url.path.split("/")[2:]]:
                case "GET", ["task-instances", "states"]:
                    return _Reply(200, {"task_states": self._states(caller, query)})
                case _, ["task-instances", id_, action] if id_ in self.task_instances:
                    return self._task_instance(self.task_instances[id_], action, body)
                case _, ["store", "ti", id_, key] if id_ in self.task_instances:
                    return self._state(method, self.task_instances[id_].key, key, body)
                case _, ["variables", *key]:
                    return self._variable(method, "/".join(key), body)
                case _, ["xcoms", dag_id, run_id, task_id, *key]:
                    index = int(query.get("map_index", ["-1"])[0])
                    return self._xcom(method, TaskKey(dag_id, run_id, task_id, index), "/".join(key), body)
                case "GET", ["connections", conn_id] if conn_id in self.connections:
                    blank = {"conn_id": conn_id, "conn_type": "generic", **dict.fromkeys(_CONNECTION_FIELDS)}
                    return _Reply(200, blank | self.connections[conn_id])
        return _refusal(404, "not_found")

    @contextlib.contextmanager
    def _outage(self, outage: Outage) -> Iterator[Outage]:
        self._outages.append(outage)
        try:
            yield outage
        finally:
            self._outages.remove(outage)
            outage.over.set()

    def _states(self, caller: str, query: dict[str, list[str]]) -> dict[str, dict[str, str]]:
        """A task's latest try shows. In Airflow, a cleared try is that for as long as its worker lives."""
        tries = list(self.task_instances.values())
        tries.sort(key=lambda ti: ti.id == caller and ti.state == "restarting")
        runs: dict[str, dict[str, str]] = {}
        for ti in tries:
            filters = zip(("dag_id", "run_ids", "task_ids", "map_index"), map(str, ti.key), strict=True)
            if all(value in query.get(name, [value]) for name, value in filters):
                _, run_id, task_id, index = ti.key
                runs.setdefault(run_id, {})[task_id if index < 0 else f"{task_id}_{index}"] = ti.state
        return runs

    def _task_instance(self, ti: TaskInstance, action: str, body: Any) -> _Reply:
        ti.start_requests += action == "run"
        match action:
            case "run" if ti.state == "queued":
                ti.state, ti.pid = "running", body["pid"]
                if not ti.next_method:
                    ti.start_date = body["start_date"]
                return _Reply(200, self._context(ti), self.token(ti.id, 24 * 3600, "execution"))
            case "run":
                return _refusal(409, "invalid_state", previous_state=ti.state)
            case "heartbeat" if ti.state == "running":
                ti.heartbeats += 1
                return _Reply(204)
            case "heartbeat":
                return _refusal(409, "not_running", current_state=ti.state)
            case "rtif":
                ti.rendered = body
                return _Reply(201, {})
            case "validate-inlets-and-outlets":
                return _Reply(200, {"inactive_assets": []})
            case "state":
                ti.reports.append(body)
                if body["state"] == "server_terminated":
                    return _Reply(204)
                if ti.state == body["state"]:
                    return _Reply(200)
                if ti.state != "running":
                    return _refusal(409, "invalid_state", previous_state=ti.state)
                if body["state"] == "deferred":
                    ti.deferral = body
                ti.reschedules += body["state"] == "up_for_reschedule"
                ti.next_method, ti.next_kwargs = body.get("next_method"), body.get("next_kwargs")
                ti.state, ti.retry_reason = body["state"], body.get("retry_reason")
                return _Reply(204)
        return _refusal(404, "not_found")

    def _context(self, ti: TaskInstance) -> dict[str, Any]:
        now = datetime.now(UTC).isoformat()
        unset = ("logical_date", "data_interval_start", "data_interval_end", "end_date", "partition_key")
        resumption = {
            "next_method": ti.next_method,
            "next_kwargs": ti.next_kwargs,
            "start_date": ti.start_date,
            "xcom_keys_to_clear": [],
        }
        return {
            "dag_run": {
                "dag_id": ti.key.dag_id,
                "run_id": ti.key.run_id,
                "run_after": now,
                "start_date": now,
                "run_type": "manual",
                "state": "running",
                "consumed_asset_events": [],
                **dict.fromkeys(unset),
            },
            "max_tries": ti.try_number - 1 + ti.retries_left if ti.max_tries is None else ti.max_tries,
            "should_retry": ti.retries_left,
            "task_reschedule_count": ti.reschedules,
            "xcom_keys_to_clear": list(self.xcoms.get(ti.key, ())),
            **(resumption if ti.next_method else {}),
        }

    def _state(self, method: str, task: TaskKey, key: str, body: Any) -> _Reply:
        values = self.state_store.setdefault(task, {})
        if method == "PUT":
            values[key] = body["value"]
            self.state_writes.append(body["value"])
            return _Reply(204)
        return _Reply(200, {"value": values[key]}) if key in values else _refusal(404, "not_found")

    def _variable(self, method: str, key: str, body: Any) -> _Reply:
        if method == "PUT":
            self.variables[key] = body["val"]
            return _Reply(201, {})
        if method == "DELETE":
            self.variables.pop(key, None)
            return _Reply(204)
        if key in self.variables:
            return _Reply(200, {"key": key, "value": self.variables[key]})
        return _refusal(404, "not_found")

    def _xcom(self, method: str, task: TaskKey, key: str, body: Any) -> _Reply:
        values = self.xcoms.setdefault(task, {})
        if method == "POST":
            values[key] = body
            return _Reply(201, {})
        if method == "DELETE":
            values.pop(key, None)
            return _Reply(200, {})
        if key in values:
            return _Reply(200, {"key": key, "value": values[key]})
        return _refusal(404, "not_found")


class _Server(ThreadingHTTPServer):
    api: ExecutionApi
    request_queue_size = socket.SOMAXCONN

    def server_bind(self) -> None:
        # HTTPServer's own asks DNS for a name.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Tests kill workers in mid-request.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.server.api.reaches(token):
            self.close_connection = True
            return
        reply = self.server.api.answer(self.command, self.path, token, json.loads(body or "null"))
        content = b"" if reply.body is None else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if reply.token:
            self.send_header("Refreshed-API-Token", reply.token)
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_PATCH = do_POST = do_PUT = do_GET

    def log_message(self, *_: object) -> None:
        pass
