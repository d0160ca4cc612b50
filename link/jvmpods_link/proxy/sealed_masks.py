"""The form in which a job's workers leave their masks with its sidecar.

A worker also masks secrets that the job was never given, and a job can read its sidecar's memory. So they
are encrypted, with a key that is not in the pod: HMAC gives each a tag, from which SHAKE gives its pad.
The same secret always looks the same, so the sidecar keeps it once.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Iterable

_TAG_SIZE = 16


def seal(key: str, secrets: Iterable[str]) -> bytes:
    """Return one line for each."""
    lines = []
    for secret in secrets:
        data = secret.encode(errors="surrogatepass")
        tag = _tag(key, data)
        lines.append(base64.b64encode(tag + _padded(key, tag, data)) + b"\n")
    return b"".join(lines)


def unseal(key: str, line: bytes) -> str:
    sealed = base64.b64decode(line)
    return _padded(key, sealed[:_TAG_SIZE], sealed[_TAG_SIZE:]).decode(errors="surrogatepass")


def _tag(key: str, data: bytes) -> bytes:
    return hmac.digest(key.encode(), data, "sha256")[:_TAG_SIZE]


def _padded(key: str, tag: bytes, data: bytes) -> bytes:
    pad = hashlib.shake_256(key.encode() + tag).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))
