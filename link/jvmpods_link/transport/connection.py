"""A connection to the relay that watches its own health and redials for as long as it is driven."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from jvmpods_link.protocol.constants import PING_INTERVAL, SILENCE_LIMIT
from jvmpods_link.protocol.messages import Frame, ProtocolError, decode, encode
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.websocket import WebSocket

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


class RelayConnection:
    def __init__(
        self,
        address: RelayAddress,
        poller: Poller,
        on_frame: Callable[[Frame], None],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem: Exception | None = None
        """Why there is no connection, once there is a reason."""
        self._address = address
        self._poller = poller
        self._on_frame = on_frame
        self._on_change = on_change
        self._socket: WebSocket | None = None
        self._dial: Background[WebSocket] | None = None
        self._dial_at = 0.0
        self._pause = _FIRST_PAUSE
        self._heard_at = self._pinged_at = self._opened_at = 0.0

    @property
    def connected(self) -> bool:
        return self._socket is not None

    @property
    def congested(self) -> bool:
        return self._socket is not None and self._socket.congested

    @property
    def dismissed(self) -> bool:
        return isinstance(self.problem, Refused) and self.problem.final

    def send(self, frame: Frame) -> None:
        """What matters is resent after a redial, by the layer above."""
        self._use(lambda socket: socket.send(encode(frame)))

    def wait(self, timeout: float) -> None:
        """Run one turn of the poller, with whatever other interest has been declared to it."""
        now = time.monotonic()
        if self._socket is not None:
            self._poller.on_readable(self._socket.fileno(), self._read)
            if self._socket.congested:
                self._poller.on_writable(self._socket.fileno(), lambda: self._use(WebSocket.flush))
            timeout = min(timeout, self._pinged_at + PING_INTERVAL - now)
        elif self._dial is None and now >= self._dial_at:
            self._dial = Background(lambda: WebSocket(self._address), self._poller)
        elif self._dial is None:
            timeout = min(timeout, self._dial_at - now)
        self._poller.wait(timeout)
        if self._dial is not None and self._dial.done:
            self._finish_dial(self._dial)
        self._use(self._check_health)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _finish_dial(self, dial: Background[WebSocket]) -> None:
        self._dial = None
        try:
            self._socket = dial.result()
        except (OSError, ValueError) as error:
            self._drop(error)
            return
        self.problem = None
        self._heard_at = self._pinged_at = self._opened_at = time.monotonic()
        self._on_change()
        # Messages may have arrived together with the handshake.
        self._read()

    def _read(self) -> None:
        if (socket := self._socket) is None:
            return
        self._heard_at = time.monotonic()
        try:
            for message in socket.receive():
                self._on_frame(decode(message))
                if self._socket is not socket:
                    return
        except (OSError, ProtocolError) as error:
            self._fail(error)

    def _check_health(self, socket: WebSocket) -> None:
        now = time.monotonic()
        if now - self._heard_at > SILENCE_LIMIT:
            raise TimeoutError(f"the relay was silent for {SILENCE_LIMIT:g} s")
        if now - self._pinged_at >= PING_INTERVAL:
            self._pinged_at = now
            socket.ping()

    def _use(self, action: Callable[[WebSocket], None]) -> None:
        if self._socket is None:
            return
        try:
            action(self._socket)
        except OSError as error:
            self._fail(error)

    def _fail(self, problem: Exception) -> None:
        if time.monotonic() - self._opened_at > 1:
            self._pause = _FIRST_PAUSE
        self._drop(problem)

    def _drop(self, problem: Exception) -> None:
        self.close()
        self.problem = problem
        # Jitter spreads out the thousand ends that lose an operator at the same instant.
        self._dial_at = time.monotonic() + self._pause * (0.5 + os.urandom(1)[0] / 512)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._on_change()
