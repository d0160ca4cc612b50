"""A job's XCom file is either stored as it was written, or refused with the place and the cure."""

import json

import msgspec
import pytest
from airflow.sdk.execution_time.comms import SetXCom
from airflow.sdk.serde import deserialize, serialize

from jvmpods.xcom import read_xcom
from jvmpods_api.reasons import LaunchError, Reason


def through_airflow(value):
    """The way from a task to the API server's JSON, and back into a task."""
    message = SetXCom(key="k", value=serialize(value), dag_id="d", run_id="r", task_id="t").model_dump()
    sent = SetXCom(**msgspec.msgpack.decode(msgspec.msgpack.encode(message))).value
    return deserialize(json.loads(json.dumps(sent, ensure_ascii=False, allow_nan=False).encode()))


@pytest.mark.parametrize(
    "text",
    [
        f"[{2**64 - 1}, {-(2**63)}, 1.5e18, 5e-324, 0.10000000000000001, 0e-999, -0.0, 0]",
        r'["\ud83d\ude00", "\\u0000", "NaN", "1e999", "\"[{", "\\", "__id__", true, false, null]',
        '{"__type": "a", "b": {"__var": 1, "b": 2}, "__version__": 1, "c": [{"c": 1}, {"c": 2}]}',
        "[" * 100 + "]" * 100,
        '{"a":' * 100 + "1" + "}" * 100,
    ],
    ids=["numbers", "strings", "keys", "deep lists", "deep maps"],
)
def test_what_is_accepted_comes_back_from_airflow_unchanged(text):
    assert through_airflow(read_xcom(text.encode())) == json.loads(text)


@pytest.mark.parametrize(
    ("text", "column", "cure"),
    [
        (str(2**64), 1, "as a string"),
        (str(-(2**63) - 1), 1, "as a string"),
        ("9" * 5000, 1, "as a string"),
        ("1e999", 1, "as a string"),
        ("6.02e23", 1, "as a string"),
        ("-0.01e-999", 1, "as a string"),
        ("NaN", 1, "Write null"),
        ("-Infinity", 2, "Write null"),
        (r'"\ud800"', 1, "between characters"),
        (r'{"\udc00": 1}', 2, "between characters"),
        (r'"a\u0000"', 1, "Base64"),
        (r'{"\u0000": 1}', 2, "Base64"),
        (r'{"a": 1, "\u0061": 2}', 10, "Remove one"),
        ('{"__classname__": "a"}', 2, "Rename it"),
        ('{"__id__" : 1}', 2, "Rename it"),
        ('{"__var": {}, "__type": "dict"}', 15, "Rename one"),
        ("[" * 100 + "]" * 100, 100, "Flatten"),
        ("[" * 100_000 + "]" * 100_000, 100, "Flatten"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_airflow_would_refuse_or_change_is_invalid(text, column, cure):
    with pytest.raises(LaunchError, match=f"line 2, column {column}: .*{cure}") as raised:
        read_xcom(f'["hunter22",\n{text}]'.encode())
    assert raised.value.diagnosis.reason is Reason.INVALID_XCOM
    assert "hunter22" not in str(raised.value)


def test_an_encoded_surrogate_is_not_utf_8():
    with pytest.raises(LaunchError, match="not UTF-8, at byte 1"):
        read_xcom(b'"\xed\xa0\x80"')
