"""What the main section of a JAR's manifest tells the java command."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from jvmpods_api.models import digest
from jvmpods_coordinator import disk_cache

UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
_QUICK_TO_LIST = 256 * 1024


class MainSection(NamedTuple):
    main_class: str
    class_path: list[str]


def main_section(jar: Path) -> MainSection:
    """Raises one of `UNREADABLE`."""
    found = jar.stat()
    if found.st_size <= _QUICK_TO_LIST:
        return _read(jar)
    key = f"manifest-{digest(str(jar), found.st_size, found.st_ino, found.st_ctime_ns)}"
    if known := disk_cache.recall(key):
        return MainSection(*json.loads(known[0]))
    section = _read(jar)
    disk_cache.keep(key, json.dumps(section).encode())
    return section


def _read(jar: Path) -> MainSection:
    with zipfile.ZipFile(jar) as archive:
        name = next((name for name in archive.namelist() if name.upper() == "META-INF/MANIFEST.MF"), None)
        content = archive.read(name) if name else b""
    section = re.sub(rb"\r\n?", b"\n", content).partition(b"\n\n")[0].replace(b"\n ", b"")
    pairs = (line.partition(":") for line in section.decode(errors="replace").splitlines())
    values = {key.lower(): value.strip() for key, _, value in pairs}
    return MainSection(values.get("main-class", ""), values.get("class-path", "").split())
