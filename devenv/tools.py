"""Where the programs that `make setup` installs are."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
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


def installed(package: str) -> Path:
    """Return the `bin` folder of a package that slow tests get on first use, such as `gradle`."""
    _set_up(package)
    return TOOLS / f"env-{package}" / "bin"


def java_home(version: int = 21) -> Path:
    """Return the home of a JDK, with symbolic links resolved. Slow tests get 8, 11 and 25 on first use."""
    home = TOOLS / f"jdk-{version}"
    if version in (8, 11, 25) and not home.exists():
        _set_up(str(version))
    if not (home / "bin" / "java").exists():
        raise MissingTool(f"JDK {version} is not in {TOOLS}: run `make setup`")
    return home.resolve()


def busybox() -> Path | None:
    """Return a statically linked BusyBox, if set-up could get one."""
    path = TOOLS / "busybox"
    return path if path.exists() else None


def _set_up(name: str) -> None:
    subprocess.run([sys.executable, ROOT / "scripts" / "setup_tools.py", name], check=True)
