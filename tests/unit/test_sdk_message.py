"""The sidecar's reader of SDK messages, against the encoder that Airflow uses."""

import contextlib

import msgspec
import pytest
from msgspec.msgpack import Ext

from jvmpods_link.sidecar.sdk_message import Body, Message


def framed(body):
    return len(body).to_bytes(4) + body


def encode(*fields):
    return framed(msgspec.msgpack.encode(fields))


@pytest.fixture
def read(tmp_path):
    with contextlib.ExitStack() as stack:

        def read(data):
            message = stack.enter_context(contextlib.closing(Message(str(tmp_path))))
            assert message.feed(data) == b""
            return message

        yield read


@pytest.mark.parametrize("size", [0, 4000, 4096, 2**20])
def test_fields_are_found_behind_a_value_of_any_size(read, size):
    value = {"type": "inner", "key": [b"\xdc" * size, Ext(5, b"a"), {1: 1.5}]}
    message = read(encode(2**40, {"type": "SetXCom", "value": value, "key": "größe"}, None))
    assert message.head() == (2**40, Body(type="SetXCom", key="größe"))


@pytest.mark.parametrize("body", [None, {"type": "Other", "key": 5}])
def test_a_body_of_another_shape_keeps_its_id(read, body):
    assert read(encode(7, body)).head() == (7, Body())


def test_a_message_may_be_split_anywhere(read):
    data, following = encode(300, {"type": "SetXCom"}), encode(301, None)
    for first in range(len(data)):
        for second in range(first, len(data)):
            message = read(data[:first])
            assert message.feed(data[first:second]) == b""
            assert not message.complete
            assert message.feed(data[second:] + following) == following
            assert message.complete
            assert (message.read(0, 1000), message.head()) == (data, (300, Body(type="SetXCom")))


def test_a_body_that_is_cut_short_does_not_raise(read):
    body = msgspec.msgpack.encode([1, {"value": [1, {"a": b"b"}], "type": "SetXCom"}])
    for size in range(len(body)):
        assert read(framed(body[:size])).head()[1].type != "SetXCom"


@pytest.mark.parametrize("body", [b"", b"Aan argument\0", msgspec.msgpack.encode({"type": "SetXCom"})])
def test_other_bytes_have_no_id_and_no_fields(read, body):
    message = read(framed(body))
    assert (message.complete, *message.head()) == (True, None, Body())
