"""Absolute paths, compared as text."""

from __future__ import annotations

import posixpath


def normalized(path: str) -> str:
    """`normpath` keeps two slashes at the start."""
    return f"/{posixpath.normpath(path).lstrip('/')}"


def is_under(path: str, folder: str) -> bool:
    """A folder is also under itself."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
