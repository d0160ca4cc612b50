"""The steps of a probe's script. A script that has no ending of its own succeeds."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

Step = dict[str, Any]
Stream = Literal["stdout", "stderr"]
Channel = Literal["stdout", "stderr", "log"]
Fact = Literal["classpath", "env", "jvm_args", "properties", "max_heap", "java_version", "pid", "ti", "stamp"]

NEVER_CONNECT = "-Dprobe.neverConnect=true"
"""A JVM argument. The probe prints `probe: never connecting` to stderr and waits."""


def exit_at_boot(code: int) -> str:
    """Return a JVM argument. The probe prints `probe: exiting at boot` to stderr and exits unconnected."""
    return f"-Dprobe.exitAtBoot={code}"


def connect_delay(seconds: float) -> str:
    """Return a JVM argument that makes the probe slow to boot."""
    return f"-Dprobe.connectDelayMillis={round(seconds * 1000)}"


def script_variable(dag_id: str, task_id: str, script: Iterable[Step]) -> tuple[str, str]:
    """Return the key and value of the Airflow variable from which that task reads its script."""
    return f"script.{dag_id}.{task_id}", json.dumps(list(script))


def request(type_: str, **fields: Any) -> Step:
    """Send any message and keep its reply, or its error. XCom messages default to the task's own ids."""
    return {"op": "request", "body": {"type": type_, **fields}}


def get_variable(key: str) -> Step:
    return request("GetVariable", key=key)


def get_connection(conn_id: str) -> Step:
    return request("GetConnection", conn_id=conn_id)


def get_xcom(key: str = "return_value", **ids: Any) -> Step:
    return request("GetXCom", key=key, **ids)


def set_xcom(key: str, value: Any) -> Step:
    return request("SetXCom", key=key, value=value)


def push_reply(key: str = "return_value", field: str | None = "value") -> Step:
    """Push a field of the last reply, or with None all of it."""
    return {"op": "push_reply", "key": key, "field": field}


def push_reply_digest(key: str, field: str = "value") -> Step:
    """Push the SHA-256 of a string in the last reply, such as a large XCom from `get_xcom`."""
    return {"op": "push_reply_digest", "key": key, "field": field}


def push_large(key: str, mib: float) -> Step:
    """Push a string of that size, then its SHA-256 as `<key>_sha256`."""
    return {"op": "push_large", "key": key, "bytes": round(mib * 2**20)}


def log(event: str, level: str = "info", *, reply_field: str | None = None, **extra: Any) -> Step:
    """Log a record, with a field of the last reply appended if one is named. No level is filtered."""
    return {"op": "log", "text": event, "level": level, "field": reply_field, "extra": extra}


def jul(text: str, level: str = "INFO") -> Step:
    """Log through java.util.logging, which goes wherever the JVM's own configuration sends it."""
    return {"op": "jul", "text": text, "level": level}


def log_clock() -> Step:
    """Log `clock` with `booted_us`, `connected_us`, `first_frame_us`, `task_us` and `now_us`.

    All are microseconds since the epoch. `task_us` is where a task's own code would begin: the first
    frame is decoded, and the script not yet fetched.
    """
    return {"op": "log_clock"}


def write(text: str, to: Stream = "stdout", *, newline: bool = True, reply_field: str | None = None) -> Step:
    return {"op": "write", "to": to, "text": text, "repeat": 1, "newline": newline, "field": reply_field}


def write_bytes(data: bytes, to: Stream = "stdout") -> Step:
    return {"op": "write_bytes", "to": to, "base64": base64.b64encode(data).decode()}


def long_line(size: int, to: Channel = "stdout") -> Step:
    """Write one line of `size` times `x`."""
    return {"op": "write", "to": to, "text": "x", "repeat": size, "newline": True}


def numbered_lines(count: int, to: Channel = "stdout", prefix: str = "line ") -> Step:
    """Write `line 0`, `line 1` and so on."""
    return {"op": "numbered_lines", "to": to, "count": count, "prefix": prefix}


def loop_until(
    variable: str,
    value: str,
    *,
    to: Sequence[Channel] = ("log",),
    prefix: str = "line ",
    pause: float = 0.02,
    key: str = "lines",
) -> Step:
    """Write a numbered line and read the variable, until it has the value. Push the number of lines."""
    return {
        "op": "loop",
        "variable": variable,
        "value": value,
        "to": list(to),
        "prefix": prefix,
        "pause_millis": round(pause * 1000),
        "key": key,
    }


def wait_for_variable(variable: str) -> Step:
    """Wait, in silence, until the variable exists."""
    return {"op": "wait", "variable": variable}


def time_large(mib: float, key: str = "xcom_micros") -> Step:
    """Push an XCom of that size and pull it back, then push how many microseconds each took."""
    return {"op": "time_large", "key": key, "bytes": round(mib * 2**20)}


def time_reads(variable: str, count: int, key: str = "read_micros") -> Step:
    """Push how many microseconds each of `count` reads took."""
    return {"op": "time_reads", "variable": variable, "count": count, "key": key}


def report(what: Fact) -> Step:
    """Push a fact about the JVM, under its own name."""
    return {"op": "report", "what": what, "key": what}


def report_file(path: str, key: str = "file") -> Step:
    """Push a file's text, or null if the JVM cannot read it."""
    return {"op": "report", "what": "file", "path": path, "key": key}


def shutdown_hook(text: str) -> Step:
    """Print to stdout when the JVM shuts down."""
    return {"op": "shutdown_hook", "text": text, "block": False}


def ignore_term(text: str = "ignoring TERM") -> Step:
    """Add a shutdown hook that prints and never returns, so that only SIGKILL ends the JVM."""
    return {"op": "shutdown_hook", "text": text, "block": True}


def slow_shutdown(seconds: float) -> Step:
    """Have shutting down take that long, in place of any time that this step set before."""
    return {"op": "slow_shutdown", "millis": round(seconds * 1000)}


def check_in(port: int, stage: str) -> Step:
    """Send the task instance's id, the task id and the stage to a loopback port, and wait for a byte."""
    return {"op": "check_in", "port": port, "stage": stage}


def spawn(command: Sequence[str] = ("sleep", "3600"), key: str = "child_pid") -> Step:
    """Start a child that shares stdout and stderr, and push its pid as the JVM sees it."""
    return {"op": "spawn", "command": list(command), "key": key}


def run(command: Sequence[str]) -> Step:
    """Run a child that shares stdout and stderr to its end, with no call to Airflow."""
    return {"op": "run", "command": list(command)}


def block() -> Step:
    return {"op": "block"}


def exhaust_heap() -> Step:
    """Die of an uncaught OutOfMemoryError. Give the JVM a small `-Xmx`."""
    return {"op": "exhaust_heap"}


def system_exit(code: int) -> Step:
    return {"op": "exit", "code": code}


def halt(code: int) -> Step:
    """Exit without running shutdown hooks."""
    return {"op": "halt", "code": code}


def crash(text: str) -> Step:
    """Die of an uncaught exception: a stack trace on stderr, exit code 1 and no final message."""
    return {"op": "throw", "text": text}


def succeed() -> Step:
    """Send the final message. As after the other endings, any later steps still run."""
    return {"op": "end", "outcome": "success"}


def fail() -> Step:
    """End as a task that throws does: up for retry if it has retries left, or else failed."""
    return {"op": "end", "outcome": "failed"}


def retry() -> Step:
    """Ask for a retry, whether or not any is left."""
    return {"op": "end", "outcome": "retry"}


def removed() -> Step:
    return {"op": "end", "outcome": "removed"}
