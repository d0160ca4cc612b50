"""Hides the values in a JVM's notice "Picked up JAVA_TOOL_OPTIONS: ...".

They may be from a Kubernetes Secret, which Airflow does not know and so cannot mask. No output is held back.
"""

from __future__ import annotations

import re

_START = re.compile(rb"\n(?:NOTE: )?Picked up [A-Z9_]{0,20}JAVA[A-Z_]{0,10}OPTIONS: ")
_LONGEST_START = 64
_LONGEST_NOTICE = 256 * 1024
"""Twice Linux's limit for a variable."""
# A quote may go over lines. If it never ends, the JVM says so next.
_QUOTED = rb"""(?P<quote>["'])(?:(?!(?P=quote)|\nUnmatched quote|\nError: ).)*(?P=quote)?"""
_WORD = rb"""(?:[^\s"']+|%s)+""" % _QUOTED
# So may the variable, as one from a YAML block does.
_OPTIONS = re.compile(rb"(?:[^\S\n]+|\n\s*(?=-[DXaj]|--[a-z])|%s)*" % _WORD, re.DOTALL)
_UNDECIDED = re.compile(rb"\s*-{0,2}")
_NAME = re.compile(rb"""-[^\s"'=]*=?""")


class PickedUpFilter:
    """For one stream."""

    def __init__(self) -> None:
        self._before = b"\n"
        self._notice: bytes | None = None
        """What has followed the start of a notice that may still go on."""
        self._passed = 0

    def feed(self, data: bytes) -> bytes:
        shown = bytearray()
        while data:
            part, data = self._outside(data) if self._notice is None else self._inside(self._notice + data)
            shown += part
        return bytes(shown)

    def _outside(self, data: bytes) -> tuple[bytes, bytes]:
        text = self._before + data
        if (start := _START.search(text)) is None:
            self._before = text[-_LONGEST_START:]
            return data, b""
        cut = start.end() - len(self._before)
        self._before, self._notice, self._passed = b"", b"", 0
        return data[:cut], data[cut:]

    def _inside(self, notice: bytes) -> tuple[bytes, bytes]:
        """More of a notice only adds to its masked form, so what has been passed on stays right."""
        options = _OPTIONS.match(notice)
        assert options is not None
        masked, after = re.sub(_WORD, _mask, options[0], flags=re.DOTALL), notice[options.end() :]
        passed = self._passed
        if _UNDECIDED.fullmatch(after) and len(notice) < _LONGEST_NOTICE:
            self._notice, self._passed = notice, len(masked + after)
            return (masked + after)[passed:], b""
        self._notice, repeated = None, max(passed - len(masked), 0)
        self._before = after[:repeated]
        return masked[passed:], after[repeated:]


def _mask(word: re.Match[bytes]) -> bytes:
    """An option keeps its name."""
    name = _NAME.match(word[0])
    kept = name[0] if name else b""
    return kept if kept == word[0] else kept + b"***"
