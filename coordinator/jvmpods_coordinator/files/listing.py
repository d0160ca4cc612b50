"""Walks the worker's files and folders, and lists what one archive is to hold. It opens no file."""

from __future__ import annotations

import heapq
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jvmpods_api.pod.paths import is_under
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import reason_for

MAX_COUNT = 50_000
MAX_SIZE = 2**30

_NOT_THE_PROGRAMS = (".git", "__pycache__")
_USE_A_VOLUME = "Send less, or put them in the image or on a volume that `pod_template` mounts."


class Member(NamedTuple):
    name: str
    """In the archive, or "" for its root."""
    path: str
    inside: Path | None = None
    """The folder that neither it nor a link in it may leave."""


class Entry(NamedTuple):
    kind: int
    """`S_IFDIR`, `S_IFREG` or `S_IFLNK`."""
    source: str = ""
    """Its real path on the worker. A folder that only holds other members has none."""
    target: str = ""
    """Of a link: the name of another entry, which is never a link."""
    size: int = 0
    mode: int = 0o755
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0


def list_entries(members: Iterable[Member], at: str, folders: Iterable[str] = ()) -> dict[str, Entry]:
    """By name, each folder before what it holds. `folders` are there even if no member is in them."""
    listing = _Listing(at)
    for name in folders:
        listing.add_folder(name)
    try:
        for member in sorted(members, key=lambda member: member[:2]):
            listing.add_member(member)
        listing.add_links()
    except FileNotFoundError as error:
        raise changed(error.filename) from None
    except OSError as error:
        raise unreadable(error.filename, error) from None
    return {name: listing.entries[name] for name in sorted(listing.entries)}


def children(folder: str) -> list[os.DirEntry[str]]:
    """Without what differs between two copies of the same files, and would start a new pool each time."""
    with os.scandir(folder) as found:
        listed = {child.name: child for child in found if child.name not in _NOT_THE_PROGRAMS}
    # Kubernetes keeps a mounted ConfigMap's files in a folder named after the time, and links to them.
    mounted = "..data" in listed and listed["..data"].is_symlink()
    return [listed[name] for name in sorted(listed) if not (mounted and name.startswith(".."))]


def for_pod(name: str) -> str:
    """A pod's names are UTF-8, whatever the worker's locale."""
    return os.fsencode(name).decode(errors="surrogateescape")


def for_worker(text: str) -> str:
    return os.fsdecode(text.encode(errors="surrogateescape"))


def check_limits(count: int, size: int, last: str) -> None:
    if count > MAX_COUNT:
        limit = f"{MAX_COUNT:,} files and folders"
    elif size > MAX_SIZE:
        limit = f"{MAX_SIZE // 2**30} GiB"
    else:
        return
    message = f"{shown(last)} takes the files for the pod past their limit of {limit}. {_USE_A_VOLUME}"
    raise LaunchError(Reason.BUNDLE_TOO_LARGE, message)


def changed(path: str) -> LaunchError:
    return LaunchError(
        Reason.JAR_MISMATCH,
        f"{shown(path)} changed or went while it was sent to the pod, as it may in a deploy. If something "
        "keeps writing it, leave it out of `files`.",
    )


def unreadable(path: str, error: OSError) -> LaunchError:
    message = f"Cannot read {shown(path)} to send it to the pod: {error.strerror}."
    return LaunchError(reason_for(error), f"{message} Check its permissions, its links and its volume.")


def two_for_one(path: str, first: str, second: str) -> LaunchError:
    return invalid(f"Both {first} and {second} would be at {path} in the pod. Give one of them another path.")


def invalid(message: str) -> LaunchError:
    return LaunchError(Reason.INVALID_CONFIG, shown(message))


def shown(text: str) -> str:
    """A file's name need not be UTF-8, but a log record must."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


class _Listing:
    def __init__(self, at: str) -> None:
        self.entries: dict[str, Entry] = {}
        self._at = at
        self._size = 0
        self._names: dict[str, str] = {}
        """The first entry that has each real path."""
        self._links: list[tuple[str, str, str]] = []
        self._real_paths: dict[str, str] = {}

    def add_folder(self, name: str, needed_by: str = "the working folder") -> None:
        if (entry := self.entries.get(name)) is None:
            if name:
                self.add_folder(name.rpartition("/")[0], needed_by)
            self.entries[name] = Entry(stat.S_IFDIR)
        elif entry.kind != stat.S_IFDIR:
            raise two_for_one(self._in_pod(name), entry.source, f"the folder of {needed_by}")

    def add_member(self, member: Member) -> None:
        # Real paths throughout, so that all of a folder is of one version when git-sync swaps its link.
        inside = self._real(str(member.inside or "/"))
        folder, name = os.path.split(member.path)
        path = os.path.normpath(os.path.join(self._real(folder), name))
        if member.name:
            self.add_folder(member.name.rpartition("/")[0], member.path)
        found = os.lstat(path)
        if not (stat.S_ISLNK(found.st_mode) or is_under(path, inside)):
            raise _leaves(member.path, path, inside)
        self._add(member.name, path, found, inside)

    def add_links(self) -> None:
        """A link to something in the archive stays a link. Any other is replaced by what it leads to."""
        while self._links:
            name, path, inside = heapq.heappop(self._links)
            if not is_under(real := os.path.realpath(path), inside):
                raise _leaves(path, real, inside)
            try:
                found = os.stat(path)
            except FileNotFoundError:
                os.lstat(path)
                raise invalid(f"{path} is a link to {real}, which does not exist. Remove the link.") from None
            if name and name not in self.entries and real in self._names:
                self._put(name, Entry(stat.S_IFLNK, real, self._names[real]))
            else:
                self._add(name, real, found, inside)

    def _add(self, name: str, path: str, found: os.stat_result, inside: str) -> None:
        waiting = [(name, path, found)]
        while waiting:
            name, path, found = waiting.pop()
            kind = stat.S_IFMT(found.st_mode)
            if kind == stat.S_IFLNK:
                heapq.heappush(self._links, (name, path, inside))
            elif kind == stat.S_IFREG:
                times = found.st_mtime_ns, found.st_ctime_ns
                self._put(name, Entry(kind, path, "", found.st_size, _mode(found), *times, found.st_ino))
            elif kind != stat.S_IFDIR:
                raise invalid(f"{path} is a FIFO, a socket or a device, which cannot be sent. Leave it out.")
            elif self._put(name, Entry(kind, path, mode=_mode(found))):
                prefix = f"{name}/" if name else ""
                waiting += [
                    (prefix + for_pod(child.name), child.path, child.stat(follow_symlinks=False))
                    for child in children(path)
                ]

    def _put(self, name: str, entry: Entry) -> bool:
        """Return whether it is new."""
        if earlier := self.entries.get(name):
            if earlier.source == entry.source:
                return False
            if not earlier.kind == entry.kind == stat.S_IFDIR:
                raise two_for_one(self._in_pod(name), earlier.source or "a folder", entry.source)
        self.entries[name] = entry
        self._names.setdefault(entry.source, name)
        self._size += entry.size
        check_limits(len(self.entries) - 1, self._size, entry.source)
        return True

    def _real(self, path: str) -> str:
        if path not in self._real_paths:
            self._real_paths[path] = os.path.realpath(path)
        return self._real_paths[path]

    def _in_pod(self, name: str) -> str:
        return f"{self._at}/{name}".rstrip("/")


def _mode(found: os.stat_result) -> int:
    """Little more than Git keeps, so that umasks do not matter. JMX and ssh demand a private file, though."""
    mode = 0o755 if found.st_mode & 0o111 else 0o644
    return mode if found.st_mode & 0o077 else mode & 0o700


def _leaves(path: str, real: str, inside: str) -> LaunchError:
    return invalid(f"{path} leads outside the bundle {inside}, to {real}. Copy that into the bundle.")
