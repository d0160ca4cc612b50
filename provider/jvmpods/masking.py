"""Has Airflow mask the secrets among a job's inputs, in each form in which they are passed on or printed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from jvmpods.arguments import as_text
from jvmpods_coordinator.airflow.masker import AirflowMasker

_NAME = re.compile(r"""(?<![\w.-])(?:([\w.-]++)(?:\s*+=|\\?["']\s*+:)\s*+|(--?\w[\w.-]*+)\s++(?!-))""")
"""`name=`, `"name":` or `--name ` inside longer text."""
_VALUE = re.compile(r"""\\"(.*?)\\"|"((?:\\.|[^"\\])*+)"|'([^']*+)'|\{((?:\}\}|[^}])*+)\}|([^\s&;"']++)""")
"""Quoted, in SQL Server's braces, or up to the next separator."""
_LOGIN = re.compile(r"://[^\s/:]*+:([^\s/]+)@|\bjdbc:oracle:\w++:[^\s/@:]++/\"?([^\s\"]{1,128}?)\"?@")
_OPTION = re.compile(r"([\w.-]++)=(.*)", re.DOTALL)
_DRIVERS_NAME = "pwd"
"""For a password in some drivers' addresses. As the name of a variable it is a folder."""


def mask_secrets(*inputs: Any) -> None:
    """Takes `args`, `properties` and `env`. Airflow decides by each name, with its list of sensitive ones."""
    masker = AirflowMasker()
    pairs = [pair for given in inputs for pair in _named_values(given)]
    known = masker.known()
    search = _Search(masker, known)
    found = {secret for name, text in pairs for secret in search.in_value(name, text)} - {"false"}
    texts = "\0".join(text for _, text in pairs)
    # Each line too, since Airflow may take the first line's mask before that of the whole.
    parts = {part for secret in known | found for part in (secret, *map(str.strip, secret.splitlines()))}
    escaped = {form for part in parts for form in _escaped(part) if form in texts}
    masker.add(found | escaped)
    masker.add_lines()


class _Search:
    def __init__(self, masker: AirflowMasker, known: set[str]) -> None:
        self._is_sensitive = cache(masker.is_sensitive)
        self._known = sorted(known, key=len, reverse=True)

    def in_value(self, name: str, value: Any, *, secret: bool = False) -> Iterator[str]:
        secret = secret or self._is_sensitive(name)
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from self.in_value(key, inner, secret=secret)
        elif isinstance(value, list):
            for inner in value:
                yield from self.in_value("", inner, secret=secret)
        elif isinstance(value, str):
            if secret:
                yield value
            if (parsed := _as_json(value)) is not None:
                yield from self.in_value("", parsed, secret=secret)
            elif not secret:
                yield from self._in_text(value)

    def _in_text(self, text: str) -> Iterator[str]:
        # Of two masks that begin alike Airflow may take the shorter, so no part of a known secret is added.
        for secret in self._known:
            text = text.replace(secret, "***")
        values, position = [login[1] or login[2] for login in _LOGIN.finditer(text)], 0
        while name := _NAME.search(text, position):
            position, word = name.end(), name[1] or name[2]
            sensitive = word.lower() == _DRIVERS_NAME or self._is_sensitive(word)
            if sensitive and (value := _VALUE.match(text, position)):
                values.append(value[value.lastindex or 0])
                position = value.end()
        for found in values:
            yield from (found, unquote(found), unquote_plus(found))


def _named_values(given: Any) -> Iterator[tuple[str, str]]:
    if isinstance(given, Mapping):
        yield from ((str(name), _text(value)) for name, value in given.items())
    elif isinstance(given, Sequence) and not isinstance(given, str):
        yield from _options(list(map(_text, given)))


def _text(value: Any) -> str:
    try:
        return as_text(value)
    except (TypeError, ValueError):
        return ""  # The task fails later, with the reason.


def _options(args: list[str]) -> Iterator[tuple[str, str]]:
    """Name the values of `--name=value` and `--name value`."""
    for before, argument in zip(["", *args], args, strict=False):
        if re.fullmatch(r"-[\w.-]+", before):
            yield before, argument
        option = _OPTION.fullmatch(argument)
        yield (option[1], option[2]) if option else ("", argument)


def _as_json(text: str) -> Any:
    """Numbers stay as they are written."""
    try:
        return json.loads(text, parse_int=str, parse_float=str) if text.lstrip()[:1] in "{[" else None
    except (ValueError, RecursionError):
        return None


def _escaped(secret: str) -> Iterator[str]:
    """As in JSON, in JSON within JSON, and in a URL."""
    for ascii_only in (True, False):
        once = json.dumps(secret, ensure_ascii=ascii_only)[1:-1]
        yield from (once, json.dumps(once, ensure_ascii=False)[1:-1])
    data = secret.encode(errors="replace")
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
