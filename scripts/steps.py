"""Set-up steps that run again only when their inputs change."""

from __future__ import annotations

import fcntl
import hashlib
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".tools"
CACHE = TOOLS / "cache"


def step(title: str, action: Callable[[], object], *, stamp: Path, inputs: str) -> None:
    """Run `action` unless `stamp` shows that it has finished with these inputs."""
    # Scripts in .venv and .tools hold absolute paths, so a moved checkout counts as a change.
    digest = hashlib.sha256(f"{ROOT}\n{inputs}".encode()).hexdigest()
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == digest:
            return
        print(f"==> {title}", flush=True)
        started = time.monotonic()
        action()
        stamp.write_text(digest)
        print(f"    done in {time.monotonic() - started:.0f} s", flush=True)
