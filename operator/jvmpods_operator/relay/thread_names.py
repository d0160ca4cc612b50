"""A program may name a thread after anything, such as a URL with a password. Only Airflow could mask that."""

from __future__ import annotations

import re

_NAME = re.compile(rb'"([^"\n]*)"')
_GIVEN_BY_THE_JDK = re.compile(
    rb"main|DestroyJavaVM|Reference Handler|Finalizer|Signal Dispatcher|Common-Cleaner|process reaper"
    rb"|(Service|Notification|Monitor Deflation|VM|VM Periodic Task) Thread|C[12] CompilerThread\d"
    rb"|(Thread-|Timer-|pool-\d{1,4}-thread-|ForkJoinPool(\.commonPool|-\d{1,4})-worker-)\d{1,4}"
)


def mask_names(dump: bytes) -> bytes:
    """Each name gets a number, so that a deadlock can still be followed."""
    numbers: dict[bytes, int] = {}

    def mask(name: re.Match[bytes]) -> bytes:
        if _GIVEN_BY_THE_JDK.fullmatch(name[1]):
            return name[0]
        return b'"*** %d"' % numbers.setdefault(name[1], len(numbers) + 1)

    return _NAME.sub(mask, dump)
