"""Reads the JSON that a job has left for Airflow."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, NoReturn

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_link.protocol.constants import MAX_XCOM_SIZE, XCOM_FILE

_TOKEN = r'(?P<text>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|(?P<number>-?\d[-+.\deE]*)|[\[\]{}]|NaN|Infinity'
_DEEPEST = 100
"""MySQL's limit, which is below those of Airflow's own code."""
_NUMBERS = range(-(2**63), 2**64)
"""What a task and its supervisor can send each other. Postgres returns any larger float as an integer."""


def read_xcom(content: bytes | bytearray, *, multiple_outputs: bool = False) -> Any:
    value = read_json(content, XCOM_FILE, MAX_XCOM_SIZE)
    if multiple_outputs and value is not None and not (isinstance(value, dict) and all(value)):
        refuse(XCOM_FILE, "must be a map with no empty key, since the task has `multiple_outputs`")
    return value


def read_json(content: bytes | bytearray, path: str, limit: int) -> Any:
    """An empty file is None, as with `KubernetesPodOperator`. No error quotes it: it may hold a secret."""
    if len(content) > limit:
        size = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit // 2**10} KiB"
        refuse(path, f"is past the limit of {size}. Store the data elsewhere, and write where")
    if content.startswith(b"cat: "):
        refuse(path, f"cannot be read ({content.decode(errors='replace').strip()}). Write it as a plain file")
    if not content.strip():
        return None
    try:
        text = content.decode(json.detect_encoding(content))
        _check_storable(text)
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = "has what Airflow cannot store" if isinstance(error, _Unstorable) else "is not valid JSON"
        refuse(path, f"{problem}, at line {error.lineno}, column {error.colno}: {error.msg}")
    except UnicodeDecodeError as error:
        refuse(path, f"is not UTF-8, at byte {error.start}. Write it in that encoding")


class _Unstorable(json.JSONDecodeError):
    pass


def _check_storable(text: str) -> None:
    """Goes by the text, since the parsed value has neither positions nor what parsing has lost."""
    # Only for its syntax errors. The loop finds the place that is too deep.
    with contextlib.suppress(RecursionError):
        json.loads(text, parse_int=len)
    keys_by_depth: list[set[str]] = []
    for token in re.finditer(_TOKEN, text):
        problem = None
        if token["text"]:
            value = json.loads(token["text"]) if "\\" in token["text"] else token["text"][1:-1]
            problem = _problem_of_text(value) if "\\u" in token["text"] else None
            if token["colon"]:
                problem = problem or _problem_of_key(value, keys_by_depth[-1])
                keys_by_depth[-1].add(value)
        elif token["number"]:
            problem = _problem_of_number(token["number"])
        elif token[0] in "[{":
            keys_by_depth.append(set())
            if len(keys_by_depth) > _DEEPEST:
                problem = f"maps and lists are nested more than {_DEEPEST} deep. Flatten them"
        elif token[0] in "]}":
            keys_by_depth.pop()
        else:
            problem = f"JSON has no {token[0]}. Write null or a string instead"
        if problem:
            raise _Unstorable(problem, text, token.start())


def _problem_of_text(value: str) -> str | None:
    if "\0" in value:
        return "a string has the character NUL, which Postgres refuses. Remove it, or use Base64"
    if re.search("[\ud800-\udfff]", value):
        return "a string has half of a surrogate pair. Cut strings between characters, or use Base64"
    return None


def _problem_of_key(key: str, earlier: set[str]) -> str | None:
    if key in earlier:
        return "a key appears twice in one map, and one value would be lost. Remove one of them"
    if key in ("__classname__", "__id__"):
        return f"Airflow keeps the key {key} for its own objects. Rename it"
    if {"__type": "__var", "__var": "__type"}.get(key) in earlier:
        return "Airflow takes a map with __type and __var for one of its own objects. Rename one of them"
    return None


def _problem_of_number(digits: str) -> str | None:
    # `int` refuses thousands of digits.
    number = int(digits) if len(digits) < 30 and digits.lstrip("-").isdigit() else float(digits)
    if not _NUMBERS.start <= number < _NUMBERS.stop:
        return "a number is past the range of 64-bit integers. Write it as a string"
    if number == 0 and re.match(r"[-0.]*[1-9]", digits):
        return "a number is so small that it would become 0. Write it as a string"
    return None


def refuse(path: str, problem: str) -> NoReturn:
    raise LaunchError(Reason.INVALID_XCOM, f"The job's {path} {problem}.") from None
