"""Reads the archives of Trees, and lets through only what stays in its folder. It holds no file in memory."""

from __future__ import annotations

import contextlib
import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from jvmpods_link.sidecar.jars import FIXED_TIME, fix_time
from jvmpods_link.transport.http_client import BLOCK

_NOUNS = {tarfile.DIRTYPE: "folder", tarfile.REGTYPE: "file", tarfile.SYMTYPE: "link"}


class Misplaced(Exception):
    """No pod could have these files."""


class Member(NamedTuple):
    path: str
    """Absolute."""
    header: tarfile.TarInfo
    """Made by us, with no name yet."""
    data: IO[bytes] | None


class Layout:
    """What the Trees of a pod have put where. Nothing is unpacked through a link, so none leads outside."""

    def __init__(self) -> None:
        self.modes: dict[str, int] = {}
        """Of each Tree that is a single file."""
        self._types = {"/": tarfile.DIRTYPE}

    def read(self, archive_path: str, root: str, *, is_file: bool) -> Iterator[Member]:
        if not is_file:
            is_new = root not in self._types
            self._add(root, tarfile.DIRTYPE)
            if is_new:
                # An archive need not have an entry for it, and may have none at all.
                folder = tarfile.TarInfo()
                folder.type, folder.mode = tarfile.DIRTYPE, 0o755
                yield Member(root, _header(folder, root, root), None)
        with tarfile.TarFile(archive_path, encoding="utf-8") as archive:
            count = 0
            while given := archive.next():
                # It would keep every header.
                archive.members.clear()  # type: ignore[attr-defined]
                count += 1
                path = root if is_file else _path_in(root, given.name)
                header = _header(given, path, root)
                if is_file:
                    if count > 1 or not header.isreg():
                        raise Misplaced("its archive has something other than one file")
                    self.modes[path] = header.mode
                self._add(path, header.type)
                yield Member(path, header, archive.extractfile(given) if header.isreg() else None)
            if is_file and not count:
                raise Misplaced("its archive is empty")

    def check_content(self, path: str) -> None:
        """It may lie behind a link, since the job's own user writes it where that user has asked."""
        known = path
        while known not in self._types:
            known = os.path.dirname(known)
        if self._types[known] == (tarfile.DIRTYPE if known == path else tarfile.REGTYPE):
            raise Misplaced(f"{known} is a {_NOUNS[self._types[known]]} in `files`")

    def _add(self, path: str, kind: bytes) -> None:
        """A file or a link may replace another. The walk ends at the first parent that is known."""
        while path not in self._types:
            self._types[path] = kind
            path, kind = os.path.dirname(path), tarfile.DIRTYPE
        if (found := self._types[path]) != kind and tarfile.DIRTYPE in (found, kind):
            raise Misplaced(f"{path} is to be both a {_NOUNS[found]} and a {_NOUNS[kind]}")
        self._types[path] = kind


def repack(members: Iterable[Member], archive_path: str, folder: str) -> None:
    """For the task container's `tar`, in `folder`, which exists and may not be that user's to change."""
    with tarfile.TarFile(
        archive_path, "w", format=tarfile.GNU_FORMAT, encoding="utf-8", copybufsize=BLOCK
    ) as archive:
        for path, header, data in members:
            if path != folder:
                header.name = f".{path.removeprefix(folder.rstrip('/'))}"
                archive.addfile(header, data)
                archive.members.clear()  # type: ignore[attr-defined]


def unpack(members: Iterable[Member]) -> None:
    """As the sidecar's user, so that any other can read the files and none can change them."""
    for path, header, data in members:
        os.makedirs(path if header.isdir() else os.path.dirname(path), 0o755, exist_ok=True)
        if header.isdir():
            continue
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        if data is None:
            os.symlink(header.linkname, path)
            continue
        with open(path, "xb") as file:
            os.fchmod(file.fileno(), 0o755 if header.mode & 0o111 else 0o644)
            shutil.copyfileobj(data, file, BLOCK)
        fix_time(path)


def _path_in(root: str, name: str) -> str:
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise Misplaced(f"the name {name!r} leaves its folder")
    return os.path.normpath(f"{root}/{name}")


def _header(given: tarfile.TarInfo, path: str, root: str) -> tarfile.TarInfo:
    """Without owners or special bits. Its owner alone can write, even if the bundle is read-only."""
    header = tarfile.TarInfo()
    header.mtime, header.mode = FIXED_TIME, given.mode & 0o755 | (0o700 if given.isdir() else 0o600)
    if given.isdir():
        header.type = tarfile.DIRTYPE
    elif given.issym():
        target = os.path.normpath(os.path.join(os.path.dirname(path), given.linkname))
        if given.linkname[:1] in ("", "/") or "\0" in target or not f"{target}/".startswith(f"{root}/"):
            raise Misplaced(f"the link {path} leaves its folder")
        header.type, header.linkname = tarfile.SYMTYPE, given.linkname
    elif given.isreg() and not given.issparse():
        header.size = given.size
    else:
        raise Misplaced(f"{path} is no folder, regular file or symbolic link")
    return header
