"""Puts `files` and `file_contents` into the task container.

The sidecar is another user and cannot give a file away. So it only checks each archive, and the task
container unpacks it, with our BusyBox since its image may have no tools.
"""

from __future__ import annotations

import contextlib
import os
import tarfile
from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any, TypedDict

from jvmpods_link.protocol.constants import BUSYBOX, Cause
from jvmpods_link.sidecar.entrypoint import Entrypoint
from jvmpods_link.sidecar.jars import place_program
from jvmpods_link.sidecar.preparation import Download, NotPrepared, fetch_all
from jvmpods_link.sidecar.tree_archives import Layout, Misplaced, repack, unpack
from jvmpods_link.sidecar.waiting import until
from jvmpods_link.transport.relay_address import RelayAddress

_LONGEST_ERROR = 1000


class _Tree(TypedDict):
    path: str
    sha256: str
    isFile: bool
    mount: str
    """The path of the mount in which it lies."""
    readOnly: bool
    """For the task container. The sidecar then has that mount too, and unpacks into it."""


class _Content(TypedDict):
    path: str
    mount: str
    sidecarMount: str
    """Where the sidecar sees that mount."""


class Files:
    """Each step but the last two raises `NotPrepared`."""

    def __init__(self, settings: Mapping[str, Any], entrypoint: Entrypoint, run_dir: str) -> None:
        self._trees: list[_Tree] = settings["trees"]
        self._contents: list[_Content] = settings["contents"]
        self._entrypoint, self._run_dir = entrypoint, run_dir
        self._modes: dict[str, int] = {}
        self._shell = [f"{run_dir}/busybox", "sh"]
        self._descriptors: list[int] = []
        """Of each content path. They stay good whatever becomes of its mode, its name or its container."""

    def fetch(self, address: RelayAddress) -> None:
        downloads = [
            Download(tree["sha256"], f"{self._run_dir}/tree-{index}.sent", f"the files for {tree['path']}")
            for index, tree in enumerate(self._trees)
        ]
        fetch_all(downloads, address)
        layout = Layout()
        for index, (tree, download) in enumerate(zip(self._trees, downloads, strict=True)):
            with _placing(tree["path"]):
                members = layout.read(download.path, tree["path"], is_file=tree["isFile"])
                if tree["readOnly"]:
                    unpack(members)
                else:
                    repack(members, self._archive(index), _folder_of(tree))
                os.unlink(download.path)
        for content in self._contents:
            with _placing(content["path"]):
                layout.check_content(content["path"])
        self._modes = layout.modes

    async def place(self) -> None:
        """A content path is then an empty file, so that a warm pod's task has only to fill it."""
        trees = {index: tree for index, tree in enumerate(self._trees) if not tree["readOnly"]}
        if not (trees or self._contents):
            return
        place_program(BUSYBOX, self._shell[0])
        await until(lambda: self._entrypoint.pid)
        # A node may forbid programs on such a volume.
        if not await self._entrypoint.ask("succeeds", self._shell[0], "true"):
            self._shell = ["/bin/sh"]
        for index, tree in trees.items():
            script = f"tar -x -o -f {quote(self._archive(index))} -C {quote(_folder_of(tree))}"
            if _is_mounted_file(tree):
                # It cannot be replaced, and BusyBox leaves the mode of a file that it only writes to.
                script += f" --overwrite; chmod {self._modes[tree['path']]:o} {quote(tree['path'])}"
            await self._run(script, tree["path"])
            os.unlink(self._archive(index))
        for index, content in enumerate(self._contents):
            await self._open(content, f".jvmpods-content-{index}")

    async def write(self, contents: Mapping[int, str]) -> None:
        for index, text in contents.items():
            path, descriptor = self._contents[index]["path"], self._descriptors[index]
            with _placing(path), open(descriptor, "wb", closefd=False) as file:
                file.write(text.encode(errors="surrogateescape"))

    def erase_contents(self) -> None:
        """Needs nothing of the task container, which an OOM kill may have taken."""
        while self._descriptors:
            descriptor = self._descriptors.pop()
            os.ftruncate(descriptor, 0)
            os.close(descriptor)

    async def remove_contents(self) -> None:
        """By name too, since the job may have replaced a file with an edited copy."""
        self.erase_contents()
        if self._contents:
            paths = [content["path"] for content in self._contents]
            await self._entrypoint.ask("succeeds", *self._shell, "-c", 'rm -f "$@"', "sh", *paths)

    async def _open(self, content: _Content, first_name: str) -> None:
        """The job's user makes the file where the sidecar can open it, and then makes it private."""
        path, mount, seen = content["path"], content["mount"], content["sidecarMount"]
        made, seen = (path, seen) if path == mount else (f"{mount}/{first_name}", f"{seen}/{first_name}")
        await self._run(f": >{quote(made)}; chmod a+w {quote(made)}", path)
        with _placing(path):
            self._descriptors.append(os.open(seen, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
        steps = [f"mode=600; [ ! -x {quote(path)} ] || mode=700; chmod $mode {quote(made)}"]
        if made != path:
            steps.append(f"mkdir -p {quote(os.path.dirname(path))}; rm -f {quote(path)}")
            steps.append(f"mv {quote(made)} {quote(path)}")
        await self._run("; ".join(steps), path)

    async def _run(self, script: str, path: str) -> None:
        whole = f"exec 2>&1; set -e; umask 022; {script}; printf '\\0'"
        said = await self._entrypoint.ask(*self._shell, "-c", whole, limit=_LONGEST_ERROR)
        if said.endswith(b"\0"):
            return
        problem = said.decode(errors="replace").partition("\n")[0] or "it was interrupted"
        if "Permission denied" in problem:
            raise NotPrepared(
                Cause.FILES_REFUSED,
                f"Cannot place the files for {path}: {problem}. A folder there is another user's, as is a "
                "container's working folder that its runtime had to make",
            )
        raise NotPrepared(Cause.JAR_TRANSFER, f"Cannot store the files for {path}: {problem}")

    def _archive(self, index: int) -> str:
        return f"{self._run_dir}/tree-{index}.tar"


def _is_mounted_file(tree: _Tree) -> bool:
    return tree["isFile"] and tree["path"] == tree["mount"]


def _folder_of(tree: _Tree) -> str:
    return os.path.dirname(tree["path"]) if _is_mounted_file(tree) else tree["mount"]


@contextlib.contextmanager
def _placing(path: str) -> Iterator[None]:
    try:
        yield
    except (Misplaced, tarfile.TarError) as error:
        # A name may have any bytes, and this goes into JSON.
        problem = str(error).encode(errors="replace").decode()[:_LONGEST_ERROR]
        raise NotPrepared(Cause.FILES_REFUSED, f"Cannot place the files for {path}: {problem}") from None
    except OSError as error:
        raise NotPrepared(
            Cause.JAR_TRANSFER, f"Cannot store the files for {path}: {error.strerror}"
        ) from None
