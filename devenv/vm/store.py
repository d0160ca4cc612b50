"""A copy of the root disk with the images loaded, brought up to date by a boot of its own."""

from __future__ import annotations

import io
import json
import sys
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from devenv.vm.builds import HOME, run
from devenv.vm.guest import MOUNT, SHARED
from devenv.vm.machine import boot

_DISK = HOME / "loaded" / "root.img"
_RECORD = _DISK.with_name("contents.json")
_NAME = "org.opencontainers.image.ref.name"


def load(system: Path, layouts: Mapping[str, Path]) -> Path:
    """Return a disk that holds these images, given as names and their OCI layouts."""
    origin = (system / "stamp").read_text()
    record = json.loads(_RECORD.read_text()) if _RECORD.exists() else {}
    if record.get("origin") != origin:
        _RECORD.unlink(missing_ok=True)
        _DISK.parent.mkdir(exist_ok=True)
        run("cp", "--sparse=always", system / "root.img", _DISK)
        record = {"origin": origin, "images": {}}
    loaded: dict[str, list[str]] = record["images"]
    stale = [name for name, layout in layouts.items() if loaded.get(name) != _blobs(layout, name)]
    if not stale:
        return _DISK

    print(f"==> Loading {', '.join(stale)}", file=sys.stderr, flush=True)
    started = time.monotonic()
    _RECORD.unlink(missing_ok=True)  # An interrupted load leaves a disk that cannot be trusted.
    with boot(system, _DISK, keep_writes=True) as guest:
        guest.start_containerd()
        for name in stale:
            archive = SHARED / "image.tar"
            _pack(layouts[name], name, archive, omit={blob for blobs in loaded.values() for blob in blobs})
            guest.run(f"ctr --timeout 0 --connect-timeout 2m -n k8s.io images import {MOUNT}/image.tar")
            archive.unlink()
            loaded[name] = _blobs(layouts[name], name)
        guest.run("kill -STOP $(cat /run/containerd.pid); sync; fsfreeze --freeze /")
    _RECORD.write_text(json.dumps(record))
    print(f"    done in {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
    return _DISK


def read_image(layout: Path, name: str) -> tuple[dict[str, Any], list[bytes]]:
    """Return an image's configuration and its layers, which are not compressed."""
    config, *layers = [(layout / _path(blob)).read_bytes() for blob in _blobs(layout, name)[1:]]
    return json.loads(config), layers


def _descriptor(layout: Path, name: str) -> dict[str, Any]:
    manifests = json.loads((layout / "index.json").read_text())["manifests"]
    return next(entry for entry in manifests if entry.get("annotations", {}).get(_NAME) == name)


def _path(blob: str) -> str:
    return f"blobs/{blob.replace(':', '/')}"


def _blobs(layout: Path, name: str) -> list[str]:
    top = _descriptor(layout, name)["digest"]
    manifest = json.loads((layout / _path(top)).read_text())
    return [top, *(part["digest"] for part in (manifest["config"], *manifest["layers"]))]


def _pack(layout: Path, name: str, archive: Path, *, omit: set[str]) -> None:
    """Write an OCI archive. containerd does not mind the absence of blobs that it has already."""
    descriptor = {**_descriptor(layout, name), "annotations": {"io.containerd.image.name": name}}
    index = json.dumps({"schemaVersion": 2, "manifests": [descriptor]}).encode()
    with tarfile.open(archive, "w") as tar:
        tar.add(layout / "oci-layout", "oci-layout")
        header = tarfile.TarInfo("index.json")
        header.size = len(index)
        tar.addfile(header, io.BytesIO(index))
        for blob in set(_blobs(layout, name)) - omit:
            tar.add(layout / _path(blob), _path(blob))
