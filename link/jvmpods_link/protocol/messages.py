"""The link's messages. Each travels as one binary WebSocket message whose first byte is its kind.

The relay acts on `Notice` and `Report`. It forwards the other kinds between the two ends unread.
"""

# No `from __future__ import annotations`: NamedTuple would compile each one, at every sidecar's start.
import json
import struct
from enum import IntEnum
from typing import Any, NamedTuple

PROTOCOL_VERSION = 1
OLDEST_PROTOCOL_VERSION = 1

MAX_PAYLOAD = 64 * 1024
MAX_FRAME = MAX_PAYLOAD + 16


class ProtocolError(Exception):
    """The peer sent something that the protocol does not allow."""


class Kind(IntEnum):
    NOTICE = 0
    REPORT = 1
    HELLO = 2
    DATA = 3
    ACK = 4
    SIGNAL = 5


class Channel(IntEnum):
    COMM = 0
    LOGS = 1
    STDOUT = 2
    STDERR = 3
    EXIT = 4
    XCOM = 5
    """The content of a job's XCom file."""
    TIME_LIMIT = 16
    """From a worker, in place of TERM: any record asks for a thread dump first."""
    MASKS = 17
    """What a job's workers mask, sealed: from each before its input, and to each before output."""
    TAIL = 18
    """The end of a job's output once more, before its exit, for a worker that has not seen all of it."""


class Action(IntEnum):
    TERM = 0
    STOP = 1
    """TERM now and KILL shortly after, for when nobody will be left to send the KILL."""


class Notice(NamedTuple):
    """From the relay to an end."""

    body: dict[str, Any]


class Report(NamedTuple):
    """From a sidecar to the operator."""

    body: dict[str, Any]


class Hello(NamedTuple):
    """Opens each pairing: who the sender is, and how many records it has received and delivered."""

    version: int
    identity: str
    received: int
    delivered: int
    options: dict[str, Any]


class Data(NamedTuple):
    number: int
    channel: Channel
    payload: bytes


class Ack(NamedTuple):
    delivered: int


class Signal(NamedTuple):
    action: Action


Frame = Notice | Report | Hello | Data | Ack | Signal

_DATA = struct.Struct("!BQB")
_ACK = struct.Struct("!BQ")
_SIGNAL = struct.Struct("!BB")
_KINDS = {kind.value: kind for kind in Kind}
_CHANNELS = {channel.value: channel for channel in Channel}
"""Calling an enum to find a member costs more than the rest of decoding."""
_HELLO_FIELDS = {"version": int, "identity": str, "received": int, "delivered": int, "options": dict}


def encode(frame: Frame) -> bytes:
    if isinstance(frame, Data):
        return _DATA.pack(Kind.DATA, frame.number, frame.channel) + frame.payload
    if isinstance(frame, Ack):
        return _ACK.pack(Kind.ACK, frame.delivered)
    if isinstance(frame, Signal):
        return _SIGNAL.pack(Kind.SIGNAL, frame.action)
    if isinstance(frame, Hello):
        return _encode_json(Kind.HELLO, frame._asdict())
    return _encode_json(Kind.NOTICE if isinstance(frame, Notice) else Kind.REPORT, frame.body)


def kind_of(message: bytes) -> Kind:
    if not 0 < len(message) <= MAX_FRAME:
        raise ProtocolError(f"a frame must have 1 to {MAX_FRAME} bytes, not {len(message)}")
    try:
        return _KINDS[message[0]]
    except KeyError:
        raise ProtocolError(f"unknown kind of frame: {message[0]}") from None


def decode(message: bytes) -> Frame:
    """Return the frame, or raise `ProtocolError`, whatever the bytes are."""
    kind = kind_of(message)
    try:
        if kind is Kind.DATA:
            _, number, channel = _DATA.unpack_from(message)
            if channel not in _CHANNELS:
                raise ValueError(f"unknown channel {channel}")
            return Data(number, _CHANNELS[channel], message[_DATA.size :])
        if kind is Kind.ACK:
            return Ack(_ACK.unpack(message)[1])
        if kind is Kind.SIGNAL:
            return Signal(Action(_SIGNAL.unpack(message)[1]))
        body = json.loads(message[1:])
    except (struct.error, ValueError, RecursionError) as error:
        raise ProtocolError(f"malformed {kind.name} frame: {error}") from None
    if not isinstance(body, dict):
        raise ProtocolError(f"a {kind.name} frame must hold a JSON object")
    if kind is Kind.HELLO:
        return _decode_hello(body)
    return Notice(body) if kind is Kind.NOTICE else Report(body)


def _decode_hello(body: dict[str, Any]) -> Hello:
    # Unknown keys are left for newer peers to use.
    for name, expected in _HELLO_FIELDS.items():
        if type(body.get(name)) is not expected:
            raise ProtocolError(f"a HELLO frame needs {name} of type {expected.__name__}")
    if type(body["options"].get("holder", 0)) is not int:
        raise ProtocolError("a HELLO frame's holder must be a number")
    return Hello(*(body[name] for name in _HELLO_FIELDS))


def _encode_json(kind: Kind, body: dict[str, Any]) -> bytes:
    return bytes([kind]) + json.dumps(body, separators=(",", ":")).encode()
