"""Container images that a test describes, for `cluster.node.build_image` and `Registry.push`."""

from __future__ import annotations

import hashlib
import io
import platform
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from devenv import images

Files = Mapping[str, Path | str | bytes]
"""By path in the image: a file or folder of this machine, or content, which is executable after `#!`."""

BASE_LABEL = "dev.jvmpods.test.base"
"""Stands for the layers of a base, since the process node makes its images of this machine's folders."""
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


class Image(NamedTuple):
    config: dict[str, Any]
    layer: bytes


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def build(
    files: Files | None = None,
    *,
    base: str | None = images.JAVA[21],
    entrypoint: Sequence[str] = (),
    cmd: Sequence[str] = (),
    user: str = "",
    working_dir: str = "",
    env: Mapping[str, str] | None = None,
    architecture: str = ARCHITECTURE,
) -> Image:
    """Only the process node can run one with a `base`, which has /bin, /lib, /usr/{bin,lib} and /opt/java.

    A `user` that is a name needs the file /etc/passwd.
    """
    layer = _layer(files or {})
    settings = {
        "Entrypoint": list(entrypoint),
        "Cmd": list(cmd),
        "User": user,
        "WorkingDir": working_dir,
        "Env": [f"{name}={value}" for name, value in (env or {}).items()],
        "Labels": base and {BASE_LABEL: base},
    }
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {key: value for key, value in settings.items() if value},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }
    return Image(config, layer)


def _layer(files: Files) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for path, source in files.items():
            name = str(PurePosixPath(path).relative_to("/"))
            if isinstance(source, Path):
                tar.add(source.resolve(), name, filter=_as_built)
            else:
                data = source.encode() if isinstance(source, str) else source
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
                tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def _as_built(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry
