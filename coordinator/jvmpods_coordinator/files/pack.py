"""Packs files into a Tree: a tar archive whose bytes depend only on names, contents and modes.

The archive is never stored. It is made once to be hashed, and again only if the operator asks for it.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import posixpath
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from jvmpods_api.models import Tree
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.files.listing import Entry, Member, changed, for_pod, list_entries, unreadable

_BLOCK = 256 * 1024
_TAR_BLOCK = 512
_COARSEST_CLOCK_NS = 2 * 10**9
"""A file that is written twice within this time may have the same times after both."""
_ONLY_FILE = "file"


class Packed(NamedTuple):
    tree: Tree
    entries: Mapping[str, Entry]
    """By name. That of the tree's own path is ""."""

    @property
    def room_in_pod(self) -> int:
        """While it is unpacked: the archive, and the files in whole blocks of a disk."""
        return 2 * self.tree.size + 4096 * len(self.entries)

    def blocks(self) -> Iterator[bytes]:
        """The archive. Raises `LaunchError` for a file that has changed since it was listed."""
        return _blocks(self.entries)

    def find(self, path: str) -> Entry | None:
        """What the pod will have at that absolute path, once links are followed."""
        if not f"{path}/".startswith(f"{self.tree.path}/"):
            return None
        name = ""
        for part in filter(None, path.removeprefix(self.tree.path).split("/")):
            if (entry := self.entries.get(name := posixpath.join(name, part))) is None:
                return None
            if entry.kind == stat.S_IFLNK:
                name = entry.target
        return self.entries[name]


def pack(members: Mapping[str, Path], at: str, *, inside: Path | None) -> Packed:
    """Each member is a name in the archive, or "" for its root, and a file or folder of the worker."""
    return pack_members([Member(for_pod(name), str(path), inside) for name, path in members.items()], at)


def pack_members(members: Iterable[Member], at: str, folders: Iterable[str] = ()) -> Packed:
    settled_by = time.time_ns() - _COARSEST_CLOCK_NS
    entries = {"": Entry(stat.S_IFDIR), **list_entries(members, at, folders)}
    # Version 2 writes equal values alike, and is several times quicker than `repr`.
    state = marshal.dumps([(name, *entry) for name, entry in entries.items()], 2)
    key = f"tree-1-{hashlib.sha256(state).hexdigest()}"
    if known := disk_cache.recall(key):
        sha256, size = known[0].decode().split()
    else:
        sha256, size = _measure(entries)
        if all(entry.changed_ns < settled_by for entry in entries.values()):
            disk_cache.keep(key, f"{sha256} {size}".encode())
    is_file = entries[""].kind == stat.S_IFREG
    return Packed(Tree(path=at, sha256=sha256, size=int(size), is_file=is_file), entries)


def _measure(entries: Mapping[str, Entry]) -> tuple[str, str]:
    digest, size = hashlib.sha256(), 0
    for block in _blocks(entries):
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), str(size)


def _blocks(entries: Mapping[str, Entry]) -> Iterator[bytes]:
    """Of an even size, since each costs a write to the network."""
    held = bytearray()
    for part in _parts(entries):
        held += part
        if len(held) >= _BLOCK:
            yield bytes(held)
            held.clear()
    yield bytes(held) + bytes(2 * _TAR_BLOCK)


def _parts(entries: Mapping[str, Entry]) -> Iterator[bytes]:
    # Late, since a tree that has been hashed and sent needs none of it.
    import tarfile

    types = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFREG: tarfile.REGTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
    for name, entry in entries.items():
        is_file = entry.kind == stat.S_IFREG
        if not (name or is_file):
            continue
        header = tarfile.TarInfo(name or _ONLY_FILE)
        header.type, header.size, header.mode = types[entry.kind], entry.size, entry.mode
        if entry.kind == stat.S_IFLNK:
            header.linkname = posixpath.relpath(f"/{entry.target}", posixpath.dirname(f"/{name}"))
        # This format takes a name's bytes as they are, whatever their length and encoding.
        yield header.tobuf(tarfile.GNU_FORMAT, "utf-8")
        if is_file:
            yield from _content(entry)
            yield bytes(-entry.size % _TAR_BLOCK)


def _content(entry: Entry) -> Iterator[bytes]:
    try:
        # Without blocking, in case it has become a FIFO.
        descriptor = os.open(entry.source, os.O_RDONLY | os.O_NONBLOCK)
        try:
            left = entry.size
            while left and (block := os.read(descriptor, min(left, _BLOCK))):
                left -= len(block)
                yield block
            found = os.fstat(descriptor)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise changed(entry.source) from None
    except OSError as error:
        raise unreadable(entry.source, error) from None
    if left or (found.st_size, found.st_mtime_ns) != (entry.size, entry.modified_ns):
        raise changed(entry.source)
