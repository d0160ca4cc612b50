"""Make .venv/ from requirements-dev.txt, or with --lock compile that file. Standard library only."""

import sys

if sys.version_info < (3, 11):  # noqa: UP036 - this runs on whatever the machine calls python3
    sys.exit("Python 3.11 or later is needed. Name one with: make PYTHON=python3.12 ...")

import importlib.util
import os
import subprocess
import venv
from pathlib import Path

from steps import CACHE, ROOT, TOOLS, step

UV_VERSION = "0.13.15"
UV_HOME = TOOLS / "uv"
VENV = ROOT / ".venv"
REQUIREMENTS = ROOT / "requirements-dev.txt"


def run(*command: str | Path) -> None:
    env = {
        # The machine's own trust store works behind a company proxy too.
        "UV_SYSTEM_CERTS": "1",
        **os.environ,
        "UV_CACHE_DIR": str(CACHE / "uv"),
        "PIP_CACHE_DIR": str(CACHE / "pip"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    if code := subprocess.run(command, cwd=ROOT, env=env).returncode:
        sys.exit(f"Set-up failed with exit code {code} in: {' '.join(map(str, command))}")


def uv(*args: str | Path) -> None:
    run(UV_HOME / "bin" / "uv", *args)


def install_uv() -> None:
    # Debian and Ubuntu ship Python without ensurepip; their pip, if present, can fill the folder.
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    if not has_ensurepip and importlib.util.find_spec("pip") is None:
        sys.exit("This Python has neither ensurepip nor pip. On Debian or Ubuntu, install python3-venv.")
    venv.create(UV_HOME, clear=True, symlinks=True, with_pip=has_ensurepip)
    python = UV_HOME / "bin" / "python"
    pip = [python, "-m", "pip"] if has_ensurepip else [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--quiet", f"uv=={UV_VERSION}")


def install(*args: str | Path) -> None:
    # Without compiled bytecode, each sidecar would compile its imports again: pods cannot write here.
    uv("pip", "install", "--python", VENV, "--no-deps", "--compile-bytecode", *args)


def install_requirements() -> None:
    if not (VENV / "bin" / "python").exists():
        venv.create(VENV, symlinks=True)
    install("--quiet", "--requirements", REQUIREMENTS)


def lock() -> None:
    sources = ["pyproject.toml", "--extra=operator", "--group=dev"]
    portable = ["--universal", "--python-version=3.11", "--no-annotate", "--custom-compile-command=make lock"]
    uv("pip", "compile", "--quiet", *sources, *portable, "--output-file", REQUIREMENTS)


def main() -> None:
    step("Installing uv", install_uv, stamp=UV_HOME / ".stamp", inputs=UV_VERSION)
    if sys.argv[1:] == ["--lock"]:
        lock()
        return
    step(
        "Installing Airflow and the other Python packages into .venv/",
        install_requirements,
        stamp=VENV / ".requirements.stamp",
        inputs=REQUIREMENTS.read_text(),
    )
    step(
        "Installing jvmpods, editable",
        lambda: install("--quiet", "--editable", ROOT),
        stamp=VENV / ".project.stamp",
        inputs=(ROOT / "pyproject.toml").read_text(),
    )


if __name__ == "__main__":
    main()
