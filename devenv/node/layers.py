"""Makes an image of its configuration and layers."""

from __future__ import annotations

import contextlib
import json
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from devenv import oci
from devenv.cluster.api import Object
from devenv.node.images import Image
from devenv.node.surroundings import Surroundings


def unpack(node: Surroundings, config: Object, layers: Sequence[Path]) -> Image:
    """A layer cannot delete a file here, or add one to a folder that its base takes from this machine."""
    settings = config.get("config") or {}
    base_name = (settings.get("Labels") or {}).get(oci.BASE_LABEL)
    base = node.images[base_name] if base_name else Image({})
    root = node.folder / "images" / oci.digest(json.dumps(config["rootfs"]).encode()).partition(":")[2]
    if not root.exists():
        _extract(layers, root)
    for path in (*base.binds, *base.links):
        if (root / path.lstrip("/")).exists():
            raise ValueError(f"The process node takes {path} from {base_name}: put those files elsewhere")
    return replace(
        base,
        env=base.env | dict(entry.split("=", 1) for entry in settings.get("Env") or []),
        user=settings.get("User") or "",
        entrypoint=settings.get("Entrypoint") or [],
        cmd=settings.get("Cmd") or [],
        working_dir=settings.get("WorkingDir") or "",
        root=root,
    )


def _extract(layers: Sequence[Path], root: Path) -> None:
    root.parent.mkdir(exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=root.parent))
    partial.chmod(0o755)
    for layer in layers:
        with tarfile.open(layer) as tar:
            # A sandbox has a /dev of its own, and to copy a device such as /dev/zero would never end.
            tar.extractall(partial, [entry for entry in tar if not entry.isdev()], filter="tar")
    with contextlib.suppress(OSError):  # Another pod's pull may have been first.
        partial.rename(root)
    shutil.rmtree(partial, ignore_errors=True)
