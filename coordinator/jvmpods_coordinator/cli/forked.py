"""Runs code that may print, exit, hang or leave threads behind, as a Dag's file may."""

from __future__ import annotations

import os
import pickle
import signal
import tempfile
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Died(Exception):
    """The child has ended without a result."""


def forked(work: Callable[[], T]) -> T:
    """Its output is dropped, since what a Dag or its traceback prints may hold a secret."""
    with tempfile.TemporaryFile() as result:
        if (pid := os.fork()) == 0:
            try:
                nowhere = os.open(os.devnull, os.O_RDWR)
                for descriptor in range(3):
                    os.dup2(nowhere, descriptor)
                result.write(pickle.dumps(work()))
                result.flush()
                os._exit(0)
            finally:
                os._exit(1)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except KeyboardInterrupt:
            os.kill(pid, signal.SIGKILL)
            raise
        result.seek(0)
        if code or not (data := result.read()):
            raise Died(f"the signal {-code}" if code < 0 else f"the exit code {code}")
        found: T = pickle.loads(data)
        return found
