"""Finds a command's program, or says why it cannot start. Afterwards 126 and 127 are the program's own."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar.container import Container
from jvmpods_link.sidecar.entrypoint import decode
from jvmpods_link.sidecar.preparation import NotPrepared

_HEAD = 1024
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_LOADER = re.compile(rb"\0(/[\w/.+-]*/ld-[\w.-]+)\0")
_LONGEST_NAME = 300


class CannotStart(NotPrepared):
    """Its text goes into Kubernetes' objects, so only `named` has words of the command."""

    def __init__(self, name: str, problem: str, cure: str, found: str = "") -> None:
        super().__init__(Cause.CANNOT_START, f"The command {problem}. {cure}")
        shown = name.encode(errors="surrogateescape").decode(errors="replace")[:_LONGEST_NAME]
        self.named = f"The command `{shown}` {problem}{found and f' ({found})'}. {cure}"


async def find_program(container: Container, argv: list[str], env: Mapping[str, str]) -> str:
    """Return its path: on PATH, or else from the working folder."""
    name, path = argv[0] if argv else "", env.get("PATH", "/bin:/usr/bin")
    places = _places(name, f"{path}:.")
    if not (found := await container.locate(places)):
        raise await _why_absent(container, name, places, path)
    if "=" in found:
        raise CannotStart(name, "has an equals sign in its path", "Rename it, or run it through `sh -c`.")
    head = await _check_text(container, name, found)
    if needed := await _missing_interpreter(container, head, path):
        cure = "Use an `image` that has it, or correct a script's first line."
        raise CannotStart(name, "needs an interpreter or a loader that the image lacks", cure, needed)
    script = argv[1] if os.path.basename(name) in _SHELLS and argv[1:] else "-"
    if not script.startswith("-") and await container.entrypoint.ask("succeeds", "test", "-f", script):
        await _check_text(container, f"{name} {script}", script)
    return found


def _places(name: str, path: str) -> list[str]:
    return [name] if "/" in name else [f"{folder or '.'}/{name}" for folder in path.split(":")]


async def _why_absent(container: Container, name: str, places: list[str], path: str) -> CannotStart:
    ask = container.entrypoint.ask
    for place in places if name else ():
        if await ask("succeeds", "test", "-f", place):
            cure = "Give it the executable bit with `chmod +x`, or put `sh` before it in `command`."
            return CannotStart(name, "is not executable", cure, place)
        if await ask("succeeds", "test", "-d", place):
            return CannotStart(name, "is a folder", "Name the program in it.", place)
    if len(words := name.split()) > 1:
        # The rest may well hold a password.
        first = re.sub("=.*", "=", words[0])
        cure = 'Give `command` one entry for each word, or use ["sh", "-c", "the whole line"].'
        return CannotStart(f"{first} ...", "was not found, and looks like a whole command line", cure)
    folder = decode(await ask("pwd", "-P")).rstrip("\n")
    where = f"the working folder is {folder}" + ("" if "/" in name else f", and PATH is {path}")
    cure = (
        "Correct `command`, `entrypoint` or `working_dir`, list it in `files`, or use an `image` that has it."
    )
    return CannotStart(re.sub("=.*", "=", name), "was not found", cure, where)


async def _check_text(container: Container, name: str, path: str) -> bytes:
    """Return the file's start, which is empty if it may only be run."""
    head = (await container.entrypoint.ask("show", path, limit=_HEAD)).removesuffix(b"\0")
    if head.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise CannotStart(name, "is a script that begins with a BOM", "Save it as UTF-8 without a BOM.")
    line = head.partition(b"\n")[0]
    if line.endswith(b"\r") and b"\0" not in line:
        cure = "Save it with LF line ends, and keep those in Git with `text eol=lf` in .gitattributes."
        raise CannotStart(name, "is a script with CRLF line ends", cure)
    return head


async def _missing_interpreter(container: Container, head: bytes, path: str) -> str | None:
    needed: list[str] = []
    if head.startswith(b"#!"):
        words = decode(head[2:].partition(b"\n")[0]).split()
        through_env = len(words) == 2 and words[0].endswith("/env") and not words[1].startswith("-")
        needed = words[: 1 + through_env]
    elif head.startswith(b"\x7fELF") and (loader := _LOADER.search(head)):
        needed = [decode(loader[1])]
    for name in needed:
        if not await container.locate(_places(name, path)):
            return name
    return None
