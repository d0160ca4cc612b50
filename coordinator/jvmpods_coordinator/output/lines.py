"""Cuts one stream into lines, but never inside a character or a secret, whose halves would not be masked."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from jvmpods_link.protocol.constants import LONGEST_LINE
from jvmpods_link.protocol.lines import start_of_character

_MASK = b"***"


class Lines:
    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        self.is_cut = False
        """Whether a part of the unfinished line has been returned, because of its length."""
        self.has_progress = False
        """Whether that line has had a carriage return since `progress` was last called."""
        self._secrets = secrets
        self._unfinished = bytearray()
        self._progress_shown = False

    def feed(self, data: bytes) -> list[str]:
        whole, newline, rest = data.rpartition(b"\n")
        lines = []
        if newline:
            text = (self._unfinished + whole).decode(errors="replace")
            lines = [line.removesuffix("\r") for line in text.split("\n")]
            if self._progress_shown and not lines[0]:
                del lines[0]
            self._unfinished.clear()
            self.is_cut = self.has_progress = self._progress_shown = False
        self._unfinished += rest
        self.has_progress = self.has_progress or b"\r" in rest
        if len(self._unfinished) > LONGEST_LINE:
            # The last bytes may be the start of a character.
            end = min(self._mask_secrets(), len(self._unfinished) - 1)
            if end > 0:
                self.is_cut = True
                lines.append(self._take(start_of_character(self._unfinished, end)))
        return lines

    def progress(self, *, last: bool = False) -> list[str]:
        """The unfinished line up to its last carriage return. After the `last`, another worker goes on."""
        self.has_progress, line = False, self._unfinished
        if b"\r" not in line:
            return []
        safe = self._mask_secrets()
        if last and (end := line.rfind(b"\r", safe)) >= 0:
            line[safe:end], safe = _MASK, len(line) + len(_MASK)
        if (end := line.rfind(b"\r", 0, safe)) < 0:
            return []
        self.is_cut, self._progress_shown = False, True
        text = self._take(end + 1).removesuffix("\r")
        return [text] if text else []

    def end(self) -> list[str]:
        """The line that has no newline."""
        self.has_progress = False
        return [self._take(len(self._unfinished)).removesuffix("\r")] if self._unfinished else []

    def broken_off(self) -> None:
        """The rest of the unfinished line will not come, so it may end in the first half of a secret."""
        if (safe := self._mask_secrets()) < len(self._unfinished):
            self._unfinished[safe:] = _MASK

    def _take(self, size: int) -> str:
        text = self._unfinished[:size].decode(errors="replace")
        del self._unfinished[:size]
        return text

    def _mask_secrets(self) -> int:
        """Mask those that are whole. Return where one may have begun, or else the line's length."""
        secrets = sorted((text.encode(errors="replace") for text in self._secrets()), key=len, reverse=True)
        line = self._unfinished
        for secret in secrets:
            line[:] = line.replace(secret, _MASK)
        starts = (
            at
            for secret in secrets
            for at in range(max(len(line) - len(secret) + 1, 0), len(line))
            if line[at] == secret[0] and secret.startswith(line[at:])
        )
        return min(starts, default=len(line))
