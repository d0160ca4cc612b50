"""The form in which a job's workers leave their masks with its sidecar.

A worker also masks secrets that the job was never given, and a job can read its sidecar's memory. So they
are encrypted, with a key that is not in the pod. With AES-SIV the same secret always looks the same, so the
sidecar keeps it once.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


def seal(key: str, secrets: Iterable[str]) -> bytes:
    """Return one line for each."""
    sealed = (_cipher(key).encrypt(secret.encode(errors="surrogatepass"), None) for secret in secrets)
    return b"".join(base64.b64encode(each) + b"\n" for each in sealed)


def unseal(key: str, line: bytes) -> str:
    return _cipher(key).decrypt(base64.b64decode(line), None).decode(errors="surrogatepass")


def _cipher(key: str) -> AESSIV:
    # Late, since it would add 10 ms to the start of a job that has nothing to mask.
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    # Not the plain SHA-256 of the task's secret, which is in its JvmTask.
    return AESSIV(hashlib.sha512(b"masks " + key.encode()).digest())
