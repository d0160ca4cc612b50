"""A history that a test writes out, where the seed chooses only the delays and the lost requests."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tests.simulation.clock import monotonic
from tests.simulation.world import World, simulate

Plot = Callable[[Any], Awaitable[None]]


class PlottedWorld(World):
    def __init__(self, seed: int, plot: Plot) -> None:
        super().__init__(seed)
        self._warm = False
        self._plot = plot

    async def run(self) -> None:
        self.server.watchers.append(self._changed)
        self.start_operator()
        try:
            await self._plot(self)
        finally:
            self.replica.alive = False

    async def until(self, condition: Callable[[], object], seconds: float) -> object:
        deadline = monotonic() + seconds
        while not condition() and monotonic() < deadline:
            for actor in [*self.pods, *self.workers]:
                if not getattr(actor, "finished", False):
                    actor.step()
            await asyncio.sleep(self.rng.uniform(0.1, 0.9))
        return condition()


def play(kind: type[PlottedWorld], plot: Plot, seed: int) -> None:
    assert simulate(seed, lambda seed: kind(seed, plot)).broken == []
