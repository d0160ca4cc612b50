"""Coroutines that the sidecar's own loop steps once in each turn."""

from __future__ import annotations

import time
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any


class Steps:
    def __init__(self, coroutine: Coroutine[Any, None, None]) -> None:
        self.done = False
        self._coroutine = coroutine

    def advance(self) -> None:
        """Run it up to the first `until` whose condition does not hold."""
        if not self.done:
            try:
                self._coroutine.send(None)
            except StopIteration:
                self.done = True


@types.coroutine
def until(condition: Callable[[], object]) -> Generator[None, None, None]:
    while not condition():
        yield


async def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    await until(lambda: time.monotonic() >= end)
