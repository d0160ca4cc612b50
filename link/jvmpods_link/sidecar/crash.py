"""What the sidecar logs when it crashes. The kubelet copies that into the pod's status."""

from __future__ import annotations

import os
import sys
from types import TracebackType


def print_crash(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    """Without the exception's message, which may quote what the JVM wrote or was sent."""
    import traceback  # Late, since a cold JVM waits for the sidecar's imports.

    traceback.print_tb(frames)
    cause = f": {os.strerror(error.errno)}" if isinstance(error, OSError) and error.errno else ""
    print(f"{kind.__name__}{cause}", file=sys.stderr)
