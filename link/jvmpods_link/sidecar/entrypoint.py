"""The sidecar's end of `entrypoint.sh`: what it can be asked, and what it has reported."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Awaitable, Generator, Iterable
from typing import Any

from jvmpods_link.sidecar.fifos import FifoWriter, make_fifo
from jvmpods_link.sidecar.waiting import until
from jvmpods_link.transport.poller import Poller

_LONGEST_REPLY = 8 * 1024 * 1024
"""More than Linux allows a process's arguments and variables."""


class Prefix(str):
    """A word that stands for all the paths that begin with it."""


class Reply(Awaitable[bytes]):
    """A command's output, cut at `limit`."""

    def __init__(self, path: str, limit: int) -> None:
        self.fd = make_fifo(path, os.O_RDONLY)
        self.done = False
        self._path, self._limit = path, limit
        self._data = bytearray()

    def __await__(self) -> Generator[Any, None, bytes]:
        yield from until(lambda: self.done)
        data, self._data = self._data, bytearray()
        return bytes(data)

    def read(self) -> None:
        if self.done:
            return
        data = os.read(self.fd, min(self._limit - len(self._data), 2**16))
        self._data += data
        if not data or len(self._data) == self._limit:
            self.close()

    def close(self) -> None:
        if not self.done:
            self.done = True
            os.close(self.fd)
            with contextlib.suppress(OSError):
                os.unlink(self._path)


class Entrypoint:
    def __init__(self, run_dir: str) -> None:
        self.pid: int | None = None
        self.gone = False
        self.signalled = False
        """Whether it has had a TERM, which the kubelet may send before the sidecar gets its own."""
        self.child_pid: int | None = None
        self.child_code: int | None = None
        self.launcher_said = ""
        """The last word of Job.java: `ready`, or `declined` if the job needs a JVM of its own."""
        self._run_dir = run_dir
        self._before_launch = b""
        self._numbers = itertools.count()
        self._replies: list[Reply] = []
        self._unfinished = b""
        self._status = make_fifo(f"{run_dir}/status", os.O_RDONLY)
        self._commands = FifoWriter(f"{run_dir}/commands")
        # Last, since the entrypoint waits for it.
        self._control = FifoWriter(f"{run_dir}/control")
        # One that has not opened this FIFO yet will find ours by itself.
        flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        with contextlib.suppress(OSError), open(os.open(f"{run_dir}/wake", flags), "wb") as wake:
            wake.write(b"\n")

    def ask(self, *command: str, limit: int = _LONGEST_REPLY) -> Reply:
        return self._request("ask", command, limit)

    def threads(self) -> Reply:
        """The path and the content of each thread's file `stat`."""
        return self._request("threads", (), _LONGEST_REPLY)

    async def enter(self, folder: str) -> bool:
        """Make it the working folder of all that is asked or launched from now on, if it can be."""
        change = ["cd", "-P", "--", folder]
        if not await self.ask("succeeds", *change):
            return False
        self._control.write(_line(change))
        self._before_launch = _line(change)[:-1] + b" && "
        return True

    def launch(self, words: list[str]) -> None:
        self.child_pid = self.child_code = None
        self._commands.write(self._before_launch + _line(["launch", *words]))

    def signal(self, name: str, pid: int | None = None) -> None:
        """Without `pid`, to what was launched."""
        self._control.write(_line(["kill", f"-{name}", str(pid)] if pid else ["signal", name]))

    def exit(self, code: int) -> None:
        self._control.write(_line(["exit", str(code)]))
        self._commands.close()
        # Or the entrypoint could still be writing a long one, and never read on.
        for reply in self._replies:
            reply.close()

    def watch(self, poller: Poller) -> None:
        if self.gone:
            return
        poller.on_readable(self._status, self._read_status)
        self._control.watch(poller)
        self._commands.watch(poller)
        self._replies = [reply for reply in self._replies if not reply.done]
        for reply in self._replies:
            poller.on_readable(reply.fd, reply.read)

    def _request(self, verb: str, words: Iterable[str], limit: int) -> Reply:
        name = f"reply-{next(self._numbers)}"
        self._replies.append(reply := Reply(f"{self._run_dir}/{name}", limit))
        self._control.write(_line([verb, name, *words]))
        return reply

    def _read_status(self) -> None:
        data = os.read(self._status, 4096)
        self.gone = not data
        *lines, self._unfinished = (self._unfinished[-256:] + data).split(b"\n")
        for line in lines:
            word, _, number = line.partition(b" ")
            if word in (b"ready", b"declined"):
                self.launcher_said = word.decode()
            elif word == b"signalled":
                self.signalled = True
            elif word == b"pid" and number.isdigit():
                self.pid = int(number)
                self._aim()
            elif word == b"started" and number.isdigit():
                self.child_pid = int(number)
                self._aim()
            elif word == b"exited" and number.isdigit():
                self.child_code = int(number)

    def _aim(self) -> None:
        """-1 reaches the JVM's children too, but is safe only in a PID namespace of the container's own."""
        if target := -1 if self.pid == 1 else self.pid and self.child_pid:
            self._control.write(_line(["aim", str(target)]))


def _line(words: Iterable[str]) -> bytes:
    """Quoted for the shell, so that text stays text."""
    quoted = (
        "'"
        + word.replace("'", "'\\''").replace("\n", "'\"$newline\"'")
        + "'"
        + "*" * isinstance(word, Prefix)
        for word in words
    )
    return " ".join(quoted).encode(errors="surrogateescape") + b"\n"


def decode(reply: bytes) -> str:
    """Any bytes come back as they were from `launch`."""
    return reply.decode(errors="surrogateescape")
