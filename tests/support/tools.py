"""Where the programs that `make setup` installs are."""

from __future__ import annotations

import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"

_SEARCH_PATH = (TOOLS / "env" / "bin", ROOT / ".venv" / "bin")
# The project does not install these, so the machine's own are the only choice.
_FROM_THE_MACHINE = frozenset({"docker", "kind"})


class MissingTool(RuntimeError):
    pass


def program(name: str) -> Path:
    """Return the pinned copy of a program, such as `helm`, `kubectl` or `mvn`."""
    for folder in _SEARCH_PATH:
        if (folder / name).exists():
            return folder / name
    if name not in _FROM_THE_MACHINE:
        raise MissingTool(f"{name} is not in {TOOLS}: run `make setup`")
    if found := shutil.which(name):
        return Path(found)
    raise MissingTool(f"{name} is not on PATH: install it")


def java_home(version: int = 21) -> Path:
    """Return the home of JDK 17 or 21, with symbolic links resolved."""
    home = TOOLS / f"jdk-{version}"
    if not (home / "bin" / "java").exists():
        raise MissingTool(f"JDK {version} is not in {TOOLS}: run `make setup`")
    return home.resolve()


def busybox() -> Path | None:
    """Return a statically linked BusyBox, if set-up could get one."""
    path = TOOLS / "busybox"
    return path if path.exists() else None
