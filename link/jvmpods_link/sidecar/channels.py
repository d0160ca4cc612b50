"""The JVM's own streams: its output, and the SDK's sockets or a job's FIFO."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable
from functools import partial

from jvmpods_link.protocol.messages import MAX_PAYLOAD, Channel
from jvmpods_link.sidecar.fifos import FifoWriter, make_fifo
from jvmpods_link.transport.poller import Poller

Sink = Callable[[Channel, bytes], None]

_OUTPUT = (Channel.STDOUT, Channel.STDERR, Channel.LOGS)
_LENGTH_SIZE = 4
_MOST_BUFFERED = 32 * 1024 * 1024
"""More than the kernel holds of one channel. It ends a drain that a busy thread would keep going."""


class Channels:
    def __init__(self, run_dir: str, *, job: bool) -> None:
        self.sinks: dict[Channel, int] = {}
        self._sources = {
            Channel.STDOUT: make_fifo(f"{run_dir}/stdout", os.O_RDONLY),
            Channel.STDERR: make_fifo(f"{run_dir}/stderr", os.O_RDONLY),
        }
        self.filters: dict[Channel, Callable[[bytes], bytes]] = {}
        """Each gets what is read of its channel, and no bytes at its end."""
        self._output_reset = False
        self._run_dir = run_dir
        self._on_connect: FifoWriter | None = None
        self._launcher = FifoWriter(f"{run_dir}/job") if job else None
        self._job_input = bytearray()
        self._sockets: list[socket.socket] = []
        channels = () if job else (Channel.COMM, Channel.LOGS)
        self._listeners = {channel: socket.create_server(("127.0.0.1", 0)) for channel in channels}
        for listener in self._listeners.values():
            listener.setblocking(False)
        self.sdk_arguments = [
            "--{}={}:{}".format(channel.name.lower(), *listener.getsockname())
            for channel, listener in self._listeners.items()
        ]

    @property
    def sdk_connected(self) -> bool:
        return bool(self._sockets) and not self._listeners

    @property
    def job_input(self) -> bytes | None:
        """Once all of it has come."""
        length = int.from_bytes(self._job_input[:_LENGTH_SIZE])
        return (
            bytes(self._job_input[_LENGTH_SIZE:]) if len(self._job_input) >= _LENGTH_SIZE + length else None
        )

    @property
    def output_complete(self) -> bool:
        """Whether each channel of output has been read to its end."""
        return not (self._output_reset or self._sources.keys() & _OUTPUT)

    @property
    def output_open(self) -> bool:
        return bool(self._sources)

    def announce_connection(self) -> None:
        """Have ColdPreload.java told when the SDK has connected. Call it before the JVM starts."""
        self._on_connect = FifoWriter(f"{self._run_dir}/connected")

    def write(self, data: bytes) -> int:
        """Pass on what the worker has sent. Return how much was taken, or raise `BlockingIOError`."""
        if self._launcher is None:
            return os.write(self.sinks[Channel.COMM], data)
        self._job_input += data
        self._launcher.write(data)
        return len(data)

    def watch(self, poller: Poller, sink: Sink | None) -> None:
        """Declare interest for one turn. Without a sink, nothing that the JVM writes is read."""
        if self._launcher:
            self._launcher.watch(poller)
        for channel, listener in self._listeners.items():
            poller.on_readable(listener.fileno(), partial(self._accept, channel))
        if sink is not None:
            for channel, fd in self._sources.items():
                poller.on_readable(fd, partial(self._forward, channel, sink))

    def drain(self, sink: Sink, channels: tuple[Channel, ...] = (*_OUTPUT, Channel.COMM)) -> None:
        """Read until nothing waits. Each read lets more follow from the JVM's own send buffer."""
        for channel in list(self._listeners):
            self._accept(channel)
        for channel in channels:
            room = _MOST_BUFFERED
            while room > 0 and (data := self._read(channel)):
                sink(channel, data)
                room -= len(data)

    def _forward(self, channel: Channel, sink: Sink) -> None:
        if data := self._read(channel):
            if channel is Channel.COMM:
                # Airflow ends its child soon after the final message, so earlier output goes first.
                self.drain(sink, _OUTPUT)
            sink(channel, data)

    def _read(self, channel: Channel) -> bytes:
        data = b""
        while channel in self._sources and not data:
            try:
                data = os.read(self._sources[channel], MAX_PAYLOAD)
            except BlockingIOError:
                break
            except (ConnectionError, TimeoutError):
                self._output_reset = self._output_reset or channel in _OUTPUT
            if not data:
                del self._sources[channel]
            if channel in self.filters:
                data = self.filters[channel](data)
        return data

    def _accept(self, channel: Channel) -> None:
        try:
            connection, _ = self._listeners[channel].accept()
        except (BlockingIOError, KeyError):
            return
        self._listeners.pop(channel).close()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets.append(connection)
        self._sources[channel] = connection.fileno()
        if channel is Channel.COMM:
            self.sinks[channel] = connection.fileno()
        if self._on_connect and self.sdk_connected:
            self._on_connect.write(b"\n")
