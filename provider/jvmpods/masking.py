"""Has Airflow mask the secrets among a job's inputs, in each form in which they are passed on or printed."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote_plus, unquote, unquote_plus

from jvmpods.arguments import as_text
from jvmpods_coordinator.airflow.masker import AirflowMasker

_NAME = re.compile(
    r"""(?<![\w.-])(?:([\w.-]++)(?:\s*+=|\\?["']\s*+:|:(?=[ \t]))\s*+|(--?\w[\w.-]*+)\s++(?!-))"""
)
"""`name=`, `"name":`, `name: ` or `--name ` inside longer text."""
_VALUE = re.compile(r"""\\"(.*?)\\"|"((?:\\.|[^"\\])*+)"|'([^']*+)'|\{((?:\}\}|[^}])*+)\}|([^\s&;"']++)""")
"""Quoted, in SQL Server's braces, or up to the next separator."""
_LOGIN = re.compile(r"://[^\s/:]*+:([^\s/]+)@|\bjdbc:oracle:\w++:[^\s/@:]++/\"?([^\s\"]{1,128}?)\"?@")
_OPTION = re.compile(r"([\w.-]++)=(.*)", re.DOTALL)
_PLAIN = re.compile(r"[A-Za-z0-9]+")
_OTHER_FORMS = {" ": [r"\+"], "&": ["&amp;"], "<": ["&lt;"], ">": ["&gt;"], '"': ["&quot;"], "'": ["&apos;"]}
_LONGEST_ESCAPED = 1000
"""A longer secret is a file or a token, not a password."""
_DRIVERS_NAME = "pwd"
"""For a password in some drivers' addresses. As the name of a variable it is a folder."""


def mask_secrets(*inputs: Any) -> None:
    """Takes text, lists and maps. Airflow decides by each name, with its list of sensitive ones."""
    masker = AirflowMasker()
    pairs = [pair for given in inputs for pair in _named_values(given)]
    known = masker.known()
    search = _Search(masker, known)
    found = {secret for name, text in pairs for secret in search.in_value(name, text)} - {"false"}
    texts = "\0".join(text for _, text in pairs)
    # Each line too, since Airflow may take the first line's mask before that of the whole.
    parts = {part for secret in known | found for part in (secret, *map(str.strip, secret.splitlines()))}
    escaped = {form for part in parts - {""} for form in _escaped_forms(part, texts)}
    masker.add(found | escaped | _forms_in_output(known | found))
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
    elif isinstance(given, str):
        yield "", given
    elif isinstance(given, Sequence):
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


def _forms_in_output(secrets: set[str]) -> set[str]:
    """Airflow compiles all masks anew for each, so a key's lines and an earlier call's forms get none."""
    forms = {secret: set(_as_a_job_escapes(secret)) - {secret} for secret in secrets}
    lines = {line.strip() for secret in secrets if "\n" in secret.strip() for line in secret.splitlines()}
    derived = lines.union(*forms.values())
    return {form for secret in secrets - derived for form in forms[secret]}


def _as_a_job_escapes(secret: str) -> Iterator[str]:
    """As Python, and Java's usual encoders of JSON, URLs and XML, print it."""
    if _PLAIN.fullmatch(secret) or "\n" in secret.strip() or len(secret) > _LONGEST_ESCAPED:
        return
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    in_url = quote_plus(secret, safe="*", errors="replace").replace("~", "%7E")
    in_xml = html.escape(secret, quote=False)
    in_attribute = in_xml.replace('"', "&quot;")
    yield from (repr(secret)[1:-1], in_json, json.dumps(secret)[1:-1], in_url, in_url.replace("+", "%20"))
    yield from (in_xml, in_attribute, in_attribute.replace("'", "&apos;"))


def _escaped_forms(secret: str, text: str) -> set[str]:
    """Find it as JSON, a URL or XML has written it. Encoders differ in which characters they escape."""
    text = text.replace(secret, "\0")
    # The pattern of a long secret takes seconds to compile.
    if len(text) < len(secret) or not all(word in text for word in set(_PLAIN.findall(secret))):
        return set()
    return set(re.findall("".join(map(_written, re.findall(r"\\+|.", secret, re.DOTALL))), text))


def _written(piece: str) -> str:
    """Return a pattern for one character, or for a run of backslashes, each of which nested JSON doubles."""
    if _PLAIN.match(piece):
        return piece
    if piece[0] == "\\":
        return rf"(?:\\|%(?:25)?5[cC]){{{len(piece)},{4 * len(piece)}}}"
    units = piece.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,2}}u(?i:{unit})" for unit in units),
        "".join(f"%(?:25)?(?i:{byte:02x})" for byte in piece.encode(errors="replace")),
        f"&#{ord(piece)};|&#x(?i:{ord(piece):x});",
        *_OTHER_FORMS.get(piece, ()),
        # Last, since & and % also begin the longer forms.
        rf"\\{{0,3}}(?:{re.escape(json.dumps(piece)[1:-1])}|{re.escape(piece)})",
    ]
    return f"(?:{'|'.join(forms)})"
