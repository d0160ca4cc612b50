"""Lets a launch clean up before a signal ends the worker, and a job hear of one."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from jvmpods_api.reasons import LaunchError, Reason


class _Signalled(BaseException):
    pass


@contextlib.contextmanager
def noticing_term(action: Callable[[], object]) -> Iterator[None]:
    """Besides Airflow's handler, which tells only the task's own operator, and not one that it runs."""
    before = signal.getsignal(signal.SIGTERM)
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def notice(number: int, frame: FrameType | None) -> None:
        action()
        before(number, frame)

    signal.signal(signal.SIGTERM, notice)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn TERM and INT into an exception inside the block, then deliver them as they would have been."""
    main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT) if main}
    before = {number: old for number, old in handlers.items() if old not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def interrupt(number: int, frame: object) -> None:
        restore()
        raise _Signalled(number)

    try:
        for number in before:
            signal.signal(number, interrupt)
        yield
    except _Signalled as signalled:
        signal.raise_signal(signalled.args[0])
        raise LaunchError(
            Reason.CANCELLED, "The worker was told to stop before the task had a JVM."
        ) from None
    finally:
        restore()
