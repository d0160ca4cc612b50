"""The JVM as the sidecar sees it: the entrypoint's FIFOs, and the SDK's sockets or a job's FIFOs."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable
from functools import partial

from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel
from jvmpods_link.sidecar.usage import Usage
from jvmpods_link.transport.poller import Poller

Sink = Callable[[Channel, bytes], None]

_OUTPUT = (Channel.STDOUT, Channel.STDERR, Channel.LOGS)
_MOST_BUFFERED = 32 * 1024 * 1024
"""More than the kernel holds of one channel. It ends a drain that a busy thread would keep going."""


class Jvm:
    def __init__(
        self, run_dir: str, *, job: bool = False, described: bool = False, preload: bool = False
    ) -> None:
        self.released = False
        """Whether the entrypoint has been told to start the JVM."""
        self.started_at: float | None = None
        self.ended = False
        self.exit_code: int | None = None
        """Stays None if the entrypoint was killed, since it then reports nothing."""
        self._entrypoint_line = b""
        self.signalled = False
        """Whether it ended after a TERM, which the kubelet may send before the sidecar gets its own."""
        self.dump_refused = False
        """Whether the entrypoint has found no JVM that would answer the last `dump_threads`."""
        self.archived: bool | None = None
        """Whether `make_archive` has succeeded, once that is known."""
        self.runtime_fifo = _fifo(f"{run_dir}/runtime", 0o622, os.O_RDONLY) if described else None
        self.preload_fifo = f"{run_dir}/connected" if preload else None
        """Gets a byte once the SDK has connected, for the agent of a cold pod."""
        self._preloader = _fifo(self.preload_fifo, 0o644, os.O_RDWR) if self.preload_fifo else None
        self.usage = Usage(_fifo(f"{run_dir}/gc", 0o622, os.O_RDWR))
        self._output_reset = False
        self._sources = {
            Channel.STDOUT: _fifo(f"{run_dir}/stdout", 0o622, os.O_RDONLY),
            Channel.STDERR: _fifo(f"{run_dir}/stderr", 0o622, os.O_RDONLY),
        }
        self.sinks: dict[Channel, int] = {}
        self._launcher_booting = job
        if job:
            self.sinks[Channel.COMM] = _fifo(f"{run_dir}/job", 0o644, os.O_RDWR)
            self._sources[Channel.XCOM] = _fifo(f"{run_dir}/xcom", 0o622, os.O_RDONLY)
        self._entrypoint = _fifo(f"{run_dir}/status", 0o622, os.O_RDONLY)
        # Last, since the entrypoint waits for it. Read-write, so that opening it does not block.
        self._control = _fifo(f"{run_dir}/control", 0o644, os.O_RDWR)
        _wake_entrypoint(f"{run_dir}/wake")
        channels = () if job else (Channel.COMM, Channel.LOGS)
        self._listeners = {channel: socket.create_server(("127.0.0.1", 0)) for channel in channels}
        for listener in self._listeners.values():
            listener.setblocking(False)
        self._sockets: dict[Channel, socket.socket] = {}

    @property
    def connected(self) -> bool:
        return not (self._listeners or self._launcher_booting)

    @property
    def output_complete(self) -> bool:
        """Whether each channel of output has been read to its end."""
        return not (self._output_reset or self._sources.keys() & _OUTPUT)

    @property
    def output_open(self) -> bool:
        return bool(self._sources)

    def start(self) -> None:
        flags = (
            "--{}={}:{}".format(channel.name.lower(), *listener.getsockname())
            for channel, listener in self._listeners.items()
        )
        self._send_command(" ".join(["START", *flags]))
        self.released = True

    def send_signal(self, name: str) -> None:
        self._send_command(name)
        if self.started_at is None:
            # The entrypoint may not be there yet. It reads the word instead of START, or right after it.
            self.ended = True

    def dump_threads(self) -> None:
        """Have the JVM print its threads to its stdout."""
        self.dump_refused = False
        self._send_command("DUMP")

    def make_archive(self) -> None:
        """Have an entrypoint whose JVM has ended make a class archive. Follow it with `watch_archive`."""
        self._send_command("ARCHIVE")

    def watch_archive(self, poller: Poller) -> None:
        poller.on_readable(self._entrypoint, self._read_entrypoint)

    def watch(self, poller: Poller, sink: Sink | None) -> None:
        """Declare interest for one turn. Without a sink, nothing that the JVM writes is read."""
        self.usage.watch(poller)
        if not self.ended:
            poller.on_readable(self._entrypoint, self._read_entrypoint)
        for channel, listener in self._listeners.items():
            poller.on_readable(listener.fileno(), partial(self._accept, channel))
        if sink is not None:
            for channel, fd in self._sources.items():
                poller.on_readable(fd, partial(self._forward, channel, sink))

    def drain(
        self, sink: Sink, channels: tuple[Channel, ...] = (*_OUTPUT, Channel.COMM, Channel.XCOM)
    ) -> None:
        """Read until nothing waits. Each read lets more follow from the JVM's own send buffer."""
        for channel in list(self._listeners):
            self._accept(channel)
        for channel in channels:
            room = _MOST_BUFFERED
            while room > 0 and (data := self._read(channel)):
                sink(channel, data)
                room -= len(data)

    def _forward(self, channel: Channel, sink: Sink) -> None:
        if not (data := self._read(channel)):
            return
        if channel is Channel.COMM:
            # Airflow ends its child soon after the final message, so earlier output goes first.
            self.drain(sink, _OUTPUT)
        sink(channel, data)

    def _read(self, channel: Channel) -> bytes:
        if channel not in self._sources:
            return b""
        try:
            data = os.read(self._sources[channel], MAX_PAYLOAD)
        except BlockingIOError:
            return b""
        except (ConnectionError, TimeoutError):
            data = b""
            self._output_reset = self._output_reset or channel in _OUTPUT
        if not data:
            del self._sources[channel]
        return data

    def _accept(self, channel: Channel) -> None:
        try:
            connection, _ = self._listeners[channel].accept()
        except (BlockingIOError, KeyError):
            return
        self._listeners.pop(channel).close()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets[channel] = connection
        self._sources[channel] = connection.fileno()
        if channel is Channel.COMM:
            self.sinks[channel] = connection.fileno()
            if self._preloader is not None:
                os.write(self._preloader, b"\n")

    def _read_entrypoint(self) -> None:
        data = os.read(self._entrypoint, 4096)
        *lines, self._entrypoint_line = (self._entrypoint_line[-256:] + data).split(b"\n")
        for line in lines:
            word, code, signalled, *_ = [*line.split(), b"", b"", b""]
            if word == b"started":
                self.started_at = time.monotonic()
            elif word == b"ready":
                self._launcher_booting = False
            elif word == b"no-dump":
                self.dump_refused = True
            elif word == b"cgroup":
                self.usage.take_cgroup_line(line.partition(b" ")[2])
            elif word == b"archived":
                self.archived = code == b"0"
            elif word == b"exited" and code.isdigit():
                self.exit_code, self.signalled = int(code), bool(signalled)
        if not data:
            self.archived = bool(self.archived)
        self.ended = self.ended or not data or self.exit_code is not None

    def _send_command(self, line: str) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._control, f"{line}\n".encode())


def _wake_entrypoint(path: str) -> None:
    """One that has not opened this FIFO yet will find ours by itself."""
    flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    with contextlib.suppress(OSError), open(os.open(path, flags), "wb") as fifo:
        fifo.write(b"\n")


def _fifo(path: str, mode: int, access: int) -> int:
    # Opened before it gets its name, so that the entrypoint never finds it without this end. Never through a
    # link, which the task's container could have put there to read the sidecar's token.
    os.mkfifo(f"{path}.new", mode)
    fd = os.open(f"{path}.new", access | os.O_NONBLOCK | os.O_NOFOLLOW)
    os.rename(f"{path}.new", path)
    return fd
