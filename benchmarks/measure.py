"""A process's memory."""

from __future__ import annotations


def peak_mib(pid: int) -> float:
    """The most that a living process has had resident."""
    with open(f"/proc/{pid}/status") as status:
        for line in status:
            if line.startswith("VmHWM"):
                return int(line.split()[1]) / 1024
    raise ProcessLookupError(f"The process {pid} has exited")
