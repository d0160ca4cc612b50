"""How much one operator relays. The simulated ends share its cores, so its own share is reported too."""

from __future__ import annotations

import asyncio
import os
import time

from benchmarks.simulated_tasks import End, SimulatedTasks, cpu_seconds, operator_process
from devenv.cluster import Cluster
from devenv.release import WITH_ARCHIVES, Release, temporary_release
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel

_TASKS = 20
_SMALL = 200
_TIMEOUT = 120


def measure(cluster: Cluster, seconds: float = 5) -> dict[str, float]:
    """A message or a byte counts once on its way from one end to the other. A share is of one core."""
    with temporary_release(cluster, WITH_ARCHIVES) as release:
        release.bypass_forwarder()
        return asyncio.run(_measure(release, seconds))


async def _measure(release: Release, seconds: float) -> dict[str, float]:
    operator = operator_process(release)
    async with SimulatedTasks(release) as tasks, asyncio.timeout(_TIMEOUT):
        pairs = await asyncio.gather(*map(tasks.start, range(_TASKS)))

        async def rate_and_share(size: int) -> tuple[float, float]:
            cpu, began = cpu_seconds(operator), time.monotonic()
            counts = await asyncio.gather(*(_converse(pair, size, began + seconds) for pair in pairs))
            elapsed = time.monotonic() - began
            return sum(counts) / elapsed, round((cpu_seconds(operator) - cpu) / elapsed, 2)

        small, small_share = await rate_and_share(_SMALL)
        large, large_share = await rate_and_share(MAX_PAYLOAD)
        await asyncio.gather(*(tasks.finish(*pair) for pair in pairs))
    return {
        "messages_per_s": round(small),
        "messages_cpu_share": small_share,
        "mib_per_s": round(large * MAX_PAYLOAD / 2**20, 1),
        "bytes_cpu_share": large_share,
    }


async def _converse(pair: tuple[End, End], size: int, until: float) -> int:
    """The ends take turns, as with calls and replies, so the relay cannot read several messages at once."""
    message, count = os.urandom(size), 0
    while not count or time.monotonic() < until:
        for sender, receiver in (pair, pair[::-1]):
            sender.session.write(Channel.COMM, message)
            await sender.until(lambda: True)
            if await receiver.take() != message:
                raise RuntimeError("A message was changed on its way")
            count += 1
    return count
