"""The tests' end of the fork server: a worker process, and the jobs that it runs in turn."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import threading
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from devenv import waiting
from devenv.waiting import wait_for

Record = dict[str, Any]


class Job:
    """One task, parse or trigger."""

    def __init__(self, worker: WorkerProcess, log: Path) -> None:
        self.worker = worker
        self.log = log
        self.outcome: dict[str, Any] = {}
        """Once done: `began` and `ended` in epoch seconds, and `result` or `error`. Empty if killed."""
        self.finished = threading.Event()
        self.reported_pid: int | None = None
        self._records: list[Record] = []
        self._offset = 0
        self._reading = threading.Lock()

    @property
    def pid(self) -> int:
        """The worker's."""
        return self.worker.pid

    @property
    def done(self) -> bool:
        return self.finished.is_set()

    @property
    def error(self) -> str | None:
        """The traceback, if Airflow's code raised."""
        return self.outcome.get("error")

    def wait(self, timeout: float = 120) -> Self:
        """Wait until the job has ended or its worker has died."""
        if not self.finished.wait(timeout * waiting.SLOWNESS):
            raise TimeoutError(f"Still running after {timeout:g} s.\n{self.describe()}")
        return self

    def records(self) -> list[Record]:
        """Return the log so far."""
        with self._reading, contextlib.suppress(FileNotFoundError), self.log.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._records.append(json.loads(line))
        return list(self._records)

    def events(self, logger: str | None = None) -> list[str]:
        """Return the messages of all loggers or of one, such as `probe`, `task.stdout` or `task.stderr`."""
        return [record["event"] for record in self.records() if logger in (None, record.get("logger"))]

    def printed(self, logger: str) -> list[str]:
        """Return the lines of that logger's messages, of which a stack trace has several."""
        return [line for event in self.events(logger) for line in event.split("\n")]

    def text(self) -> str:
        """Return the log with all its fields, unescaped, for searching."""
        return "\n".join(map(_line, self.records()))

    def wait_for_log(self, text: str, timeout: float = 60) -> Record:
        """Return the first record that has the text in any field. Fail at once if the job ends without."""

        def find() -> Record | None:
            done = self.done
            found = next((record for record in self.records() if text in _line(record)), None)
            if done and not found:
                raise AssertionError(f"Ended without logging {text!r}.\n{self.describe()}")
            return found

        return wait_for(find, f"{text!r} in {self.log}", timeout)

    def describe(self) -> str:
        """Return the ends of the log and of the worker's output, for a failed assertion."""
        output = self.worker.output.read_text(errors="replace").splitlines()
        lines = [f"{self.log}:", *map(_line, self.records()[-30:]), f"{self.worker.output}:", *output[-15:]]
        return "\n".join([*(line[:1000] for line in lines), self.error or ""])


class WorkerProcess:
    """A process with its own pid and group. What it starts may outlive it, until `close`."""

    def __init__(self, address: Path, env: Mapping[str, str], output: Path) -> None:
        self.output = output
        self.returncode: int | None = None
        self._jobs: deque[Job] = deque()
        self._exited = threading.Event()
        self._lock = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(address))
        self._lines = self._socket.makefile("rb")
        self._send({"env": dict(env), "output": str(output)})
        self.pid: int = json.loads(self._lines.readline())["pid"]
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def submit(self, job: Job, message: Mapping[str, Any]) -> None:
        with self._lock:
            if self._exited.is_set():
                raise RuntimeError(f"The worker has exited with {self.returncode}: see {self.output}")
            self._jobs.append(job)
        self._send(message)

    def retire(self) -> None:
        """Have the worker exit after the jobs that it has been given."""
        self._send(None)

    def send_signal(self, number: int) -> None:
        """Signal the worker alone."""
        if not self._exited.is_set():
            os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def terminate_all(self) -> None:
        """SIGTERM the worker and all that it has started, as systemd or `dumb-init` does."""
        with contextlib.suppress(psutil.NoSuchProcess):
            worker = psutil.Process(self.pid)
            for process in (worker, *worker.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout: float = 60) -> int | None:
        """Return the worker's own exit code, negative for a signal."""
        if not self._exited.wait(timeout):
            raise TimeoutError(f"Worker {self.pid} is still running after {timeout:g} s: see {self.output}")
        return self.returncode

    def close(self) -> None:
        """Kill the worker and all that it started, and wait until they have gone."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._reader.join(30)

    def _send(self, message: object) -> None:
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _read(self) -> None:
        with self._socket, self._lines, contextlib.suppress(ConnectionError):
            for message in map(json.loads, self._lines):
                if "runtime_pid" in message:
                    self._jobs[0].reported_pid = message["runtime_pid"]
                elif "outcome" in message:
                    job = self._jobs.popleft()
                    job.outcome = message["outcome"]
                    job.finished.set()
                else:
                    self.returncode = message["exited"]
                    self._end()
        self._end()

    def _end(self) -> None:
        with self._lock:
            self._exited.set()
            while self._jobs:
                self._jobs.popleft().finished.set()


def _line(record: Record) -> str:
    skipped = ("event", "timestamp", "ti_id")
    fields = (f"{key}={value}" for key, value in record.items() if key not in skipped)
    return " ".join([str(record.get("event")), *fields])
