"""The JVM as the sidecar sees it: the gate's FIFOs and the SDK's two loopback sockets."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import sys
import termios
import time
from collections.abc import Callable
from functools import partial

from jvmpods_link.frames import MAX_PAYLOAD, Channel
from jvmpods_link.poller import Poller

Sink = Callable[[Channel, bytes], None]

_OUTPUT = (Channel.STDOUT, Channel.STDERR, Channel.LOGS)


class Jvm:
    def __init__(self, run_dir: str) -> None:
        self.released = False
        """Whether the gate has been told to start the JVM."""
        self.started_at: float | None = None
        self.ended = False
        self.exit_code: int | None = None
        """Stays None if the gate was killed, since it then reports nothing."""
        self._gate_words = b""
        self._sources = {
            Channel.STDOUT: _fifo(f"{run_dir}/stdout", 0o622, os.O_RDONLY),
            Channel.STDERR: _fifo(f"{run_dir}/stderr", 0o622, os.O_RDONLY),
        }
        self._gate = _fifo(f"{run_dir}/gate", 0o622, os.O_RDONLY)
        # Last, since the gate waits for it. Read-write, so that opening it does not wait for the gate.
        self._control = _fifo(f"{run_dir}/control", 0o644, os.O_RDWR)
        self._listeners = {
            channel: socket.create_server(("127.0.0.1", 0)) for channel in (Channel.COMM, Channel.LOGS)
        }
        self._sockets: dict[Channel, socket.socket] = {}

    @property
    def connected(self) -> bool:
        return not self._listeners

    @property
    def sinks(self) -> dict[Channel, int]:
        comm = self._sockets.get(Channel.COMM)
        return {Channel.COMM: comm.fileno()} if comm else {}

    def start(self) -> None:
        comm, logs = ("{}:{}".format(*listener.getsockname()) for listener in self._listeners.values())
        self._tell(f"START {comm} {logs}")
        self.released = True

    def send_signal(self, name: str) -> None:
        self._tell(name)
        if self.started_at is None:
            # The gate may not be there yet. It reads the word instead of START, or right after it.
            self.ended = True

    def watch(self, poller: Poller, sink: Sink | None) -> None:
        """Declare interest for one turn. Without a sink, nothing that the JVM writes is read."""
        if not self.ended:
            poller.on_readable(self._gate, self._hear_gate)
        for channel, listener in self._listeners.items():
            poller.on_readable(listener.fileno(), partial(self._accept, channel))
        if sink is not None:
            for channel, fd in self._sources.items():
                poller.on_readable(fd, partial(self._forward, channel, sink))

    def drain(self, sink: Sink, channels: tuple[Channel, ...] = (*_OUTPUT, Channel.COMM)) -> None:
        """Read what has been written up to now and no more, so the kernel's buffers bound the amount."""
        for channel in channels:
            waiting = _bytes_waiting(self._sources[channel]) if channel in self._sources else 0
            while waiting > 0 and (data := self._read(channel)):
                sink(channel, data)
                waiting -= len(data)

    def _forward(self, channel: Channel, sink: Sink) -> None:
        if data := self._read(channel):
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
        except ConnectionError:
            data = b""
        if not data:
            del self._sources[channel]
        return data

    def _accept(self, channel: Channel) -> None:
        with self._listeners.pop(channel) as listener:
            connection, _ = listener.accept()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets[channel] = connection
        self._sources[channel] = connection.fileno()

    def _hear_gate(self) -> None:
        data = os.read(self._gate, 256)
        *lines, self._gate_words = (self._gate_words[-256:] + data).split(b"\n")
        for line in lines:
            word, _, code = line.partition(b" ")
            if word == b"started":
                self.started_at = time.monotonic()
            elif word == b"exited" and code.isdigit():
                self.exit_code = int(code)
        self.ended = self.ended or not data or self.exit_code is not None

    def _tell(self, line: str) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._control, f"{line}\n".encode())


def _fifo(path: str, mode: int, access: int) -> int:
    # Opened before it gets its name, so that the gate never finds it without this end.
    os.mkfifo(f"{path}.new", mode)
    fd = os.open(f"{path}.new", access | os.O_NONBLOCK)
    os.rename(f"{path}.new", path)
    return fd


def _bytes_waiting(fd: int) -> int:
    return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)
