"""One stream of a command whose JVMs we cannot see: what it tells of them, and what we take out of it."""

from __future__ import annotations

import re

_NOTICE = b"Picked up JAVA_TOOL_OPTIONS: "
_LONGEST_NOTICE = 256 * 1024
"""Twice Linux's limit for a variable."""
_OUT_OF_MEMORY = re.compile(
    rb'\n(Exception in thread "[^\n]{0,200}"|Exception:|Terminating due to) java\.lang\.OutOfMemoryError'
)
_LONGEST_SIGN = 256


class CommandOutput:
    """A JVM's notice of JAVA_TOOL_OPTIONS becomes what it would be without our part, which may be nothing."""

    def __init__(self, own: str | None, added: str) -> None:
        self.picked_up = False
        """Whether a JVM has said that it has our part."""
        self.out_of_memory = False
        """Whether one has said that an OutOfMemoryError killed a thread."""
        self._added = added.encode(errors="surrogateescape")
        self._only_ours = _NOTICE + self._added + b"\n" if own is None else None
        self._lines = f"{own}{added}".count("\n") + 1
        self._held, self._before = b"", b"\n"

    def feed(self, data: bytes) -> bytes:
        """A line that may become such a notice is held back, at most until `data` is empty."""
        recent = self._before + data
        self.out_of_memory = self.out_of_memory or bool(_OUT_OF_MEMORY.search(recent))
        self._before = recent[-_LONGEST_SIGN:]
        if not self._added:
            return data
        text, shown, done = self._held + data, bytearray(), 0
        while (start := text.find(_NOTICE, done)) >= 0:
            shown += text[done:start]
            done = self._end_of_notice(text, start)
            if done > len(text) and data and len(text) - start < _LONGEST_NOTICE:
                self._held = text[start:]
                return bytes(shown)
            notice = text[start:done]
            self.picked_up = self.picked_up or self._added in notice
            shown += b"" if notice == self._only_ours else b"".join(notice.rsplit(self._added, 1))
        rest = text[done:]
        begun = next(size for size in range(len(_NOTICE), -1, -1) if rest.endswith(_NOTICE[:size]))
        cut = len(rest) - (begun if data else 0)
        self._held = rest[cut:]
        return bytes(shown) + rest[:cut]

    def _end_of_notice(self, text: bytes, position: int) -> int:
        """Past the text, if it has not ended yet."""
        for _ in range(self._lines):
            position = text.find(b"\n", position) + 1 or len(text) + 1
        return position
