"""The part of Airflow's scheduler and triggerer: starts tries, their triggers, resumes and retries."""

from __future__ import annotations

import itertools
import time
from pathlib import Path
from typing import Any

from benchmarks.soak import jobs, leaks, tries
from benchmarks.soak.monitor import Jvm, Monitor
from benchmarks.soak.tries import Kind, Try
from devenv.probe import steps
from devenv.probe.steps import Step
from devenv.site import Site

SECRET = "soak"

_AT_ONCE = 4
_KINDS: tuple[Kind, ...] = ("sdk", "job", "sdk", "deferrable", "job")
_CRASHES = {**dict.fromkeys((1, 5), steps.crash("The soak's crash")), **dict.fromkeys((7, 8), steps.halt(1))}
"""By a task's number, modulo 20."""
_LATE = 3
"""Likewise, the deferrable job that is resumed late."""
_SHORT_DETACH_TIMEOUT, _LATENESS = 20, 30
_MAX_TRIES = 100
_POD_NAME = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
# A JVM prints this variable's value when it starts.
_PICKED_UP = {"name": "JAVA_TOOL_OPTIONS", "valueFrom": {"secretKeyRef": {"name": SECRET, "key": "options"}}}


class Scheduler:
    def __init__(self, site: Site, monitor: Monitor, folder: Path, kwargs: dict[str, Any]) -> None:
        self.tries: list[Try] = []
        self.resumed_late: list[Try] = []
        self.jobs = jobs.Jobs(folder, monitor.port)
        self._site = site
        self._api = site.airflow.api
        self._monitor = monitor
        self._kwargs = kwargs
        self._numbers = itertools.count()
        self._resume_at: dict[Try, float] = {}
        site.variables[tries.VARIABLE] = "value"
        secret = {"options": f"-Dkey={leaks.new_pod_secret()}"}
        manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": secret}
        site.cluster.create(manifest, site.namespace)

    def start_task(self) -> None:
        number = next(self._numbers)
        kind, task_id, crash = _KINDS[number % len(_KINDS)], f"soak_{number}", _CRASHES.get(number % 20)
        durable = number % 4 >= 2 if kind == "sdk" else number % 7 != 6
        container = {"name": "task", "env": [_POD_NAME, *([_PICKED_UP] if crash else [])]}
        # A retry may have to wait for this time and `reconnect_timeout`, if the last try's pod has vanished.
        template = {"spec": {"terminationGracePeriodSeconds": 15, "containers": [container]}}
        options = {**self._kwargs, "task_id": task_id, "durable": durable, "pod_template": template}
        options |= {"max_tries": _MAX_TRIES, "reconnect_timeout": 45, "failed_pod_ttl": 0}
        if number % 3 == 0:
            options |= {"warm_pods": 1, "warm_idle_timeout": 10}
        if kind != "sdk":
            options |= self.jobs.define(task_id, durable=durable, deferrable=kind == "deferrable")
        self._set_password(task_id)
        late = number % 20 == _LATE
        attempt = self._start(
            kind, crash, options | ({"detach_timeout": _SHORT_DETACH_TIMEOUT} if late else {})
        )
        if late:
            attempt.ordeals.add("late_resume")
        self.tries.append(attempt)

    def has_room(self) -> bool:
        """A try that is stopping, deferred or stalled, or waits for another, takes no room."""
        self._advance()
        busy = [
            attempt.task
            for attempt in self.tries
            if not (attempt.task.done or attempt.faults or "slow_api" in attempt.ordeals)
        ]
        return sum(task.ti.try_number == 1 or task.state == "running" for task in busy) < _AT_ONCE

    def all_have_ended(self) -> bool:
        ended = all(attempt.done for attempt in self.tries)
        return not self._advance() and ended

    def orders(self, jvm: Jvm, stage: str) -> str:
        attempt = next(attempt for attempt in self.tries if attempt.task.ti.id == jvm.try_id)
        return jobs.orders(attempt.script, stage)

    def _advance(self) -> bool:
        """Retries start at once, with or without room, since only an early one can overlap the try before."""
        for attempt in self.tries:
            if attempt.task.done and attempt.task.state == "deferred":
                self._follow_trigger(attempt)
            elif attempt.trigger:
                attempt.trigger.cancel()
                attempt.trigger = None
        earlier = [attempt for attempt in self.tries if attempt.needs_another]
        for attempt in earlier:
            self._retry(attempt)
        return bool(earlier)

    def _follow_trigger(self, attempt: Try) -> None:
        trigger, ti = attempt.trigger, attempt.task.ti
        if trigger is None or (trigger.done and not (trigger.fired or trigger.failure)):
            triggerer = self._site.worker(**self._kwargs)
            attempt.trigger = triggerer.trigger(ti)
            triggerer.retire()
        elif trigger.done and self._may_resume(attempt):
            attempt.trigger = None
            outcome = {"event": trigger.event} if trigger.fired else {"error": trigger.failure}
            if self._api.resume(ti, **outcome):
                attempt.parts.append(self._site.start(None, ti=ti, **attempt.options))

    def _may_resume(self, attempt: Try) -> bool:
        """A late one waits past its `detach_timeout`, as in a paused Dag. Its password changes meanwhile."""
        if "late_resume" not in attempt.ordeals or attempt in self.resumed_late:
            return True
        if time.monotonic() < self._resume_at.setdefault(attempt, time.monotonic() + _LATENESS):
            return False
        self._set_password(attempt.options["task_id"])
        self.resumed_late.append(attempt)
        return True

    def _retry(self, earlier: Try) -> None:
        earlier.followed = True
        number = earlier.task.ti.try_number
        options = {**earlier.options, "try_number": number + 1}
        if "clear" in earlier.faults:
            options["max_tries"] += number  # Airflow raises it at a clear.
        if earlier.leaves_its_jvm:
            attempt = self._start_script(earlier.kind, earlier.script, earlier.crashes, options)
            attempt.predecessors = (*earlier.predecessors, earlier)
        else:
            attempt = self._start(earlier.kind, None, options)
        self.tries.append(attempt)

    def _start(self, kind: Kind, crash: Step | None, options: dict[str, Any]) -> Try:
        if kind == "sdk":
            password = self._api.connections[options["task_id"]]["password"]
            script = tries.script(self._monitor.port, crash, options["task_id"], password)
        else:
            script = tries.job_script(kind, crash)
        return self._start_script(kind, script, bool(crash), options)

    def _start_script(self, kind: Kind, script: list[Step], crashes: bool, options: dict[str, Any]) -> Try:
        task = self._site.start(script if kind == "sdk" else None, retries_left=True, **options)
        return Try([task], script, crashes, kind, options=options)

    def _set_password(self, conn_id: str) -> None:
        self._api.connections[conn_id] = {"password": leaks.new_secret()}
