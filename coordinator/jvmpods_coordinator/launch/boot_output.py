"""Waits for a JVM, and fetches the output of one that ends before it has its task."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.launch.launcher import Launch
from jvmpods_coordinator.launch.task_log import INCOMPLETE, TaskLog
from jvmpods_link.protocol.constants import Role
from jvmpods_link.protocol.messages import Channel, Data
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress

_LINK_TIMEOUT = 15.0


def await_jvm(launch: Launch, log: TaskLog, enough: Callable[[], bool] = lambda: False) -> bool:
    """As `Launch.wait`."""
    try:
        return launch.wait(enough)
    except LaunchError:
        if launch.status.output_held:
            _copy_output(launch.address(Role.PROXY), log)
        raise


def _copy_output(address: RelayAddress, log: TaskLog) -> None:
    # Late, since only a failed boot needs these in the worker's own process.
    from jvmpods_link.protocol.session import Session
    from jvmpods_link.transport.session_driver import SessionDriver

    reports = []

    def take(record: Data) -> None:
        log.write(record)
        if record.channel is Channel.EXIT:
            reports.append(json.loads(record.payload))

    with contextlib.closing(Poller()) as poller:
        link = SessionDriver(address, Session(address.task), poller, lambda notice: None)
        with contextlib.closing(link.connection):
            while not reports and link.apart_for < _LINK_TIMEOUT:
                link.wait(0.25)
                link.deliver({}, take)
            link.flush()
    log.flush()
    if not (reports and reports[0]["outputComplete"]):
        log.own.warning(f"{INCOMPLETE}: the pod did not deliver all that the JVM wrote as it started.")
