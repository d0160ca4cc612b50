"""Build the Dockerfile with Docker, Podman or buildah, whichever works. Needs only the standard library."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILDERS = ("docker", "podman", "buildah")
# vfs and chroot need no daemon, container runtime or cgroups. The store is the project's own because
# vfs cannot share one with another driver.
STORE = ROOT / "build" / "buildah"
BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={STORE / 'root'}", f"--runroot={STORE / 'run'}"]


def works(builder: str) -> bool:
    if not shutil.which(builder):
        return False
    if builder == "buildah":
        return True
    try:  # The client may be installed without an engine.
        return subprocess.run([builder, "info"], capture_output=True, timeout=30).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def choose(wanted: str | None) -> str:
    candidates = [wanted] if wanted else BUILDERS
    for builder in candidates:
        if works(builder):
            return builder
    sys.exit(f"No working image builder among: {', '.join(candidates)}. Install one, or start its engine.")


def build(builder: str, tag: str, base: str | None, platform: str | None) -> None:
    command = [builder, "build"]
    if builder == "buildah":
        command = [*BUILDAH, "build", "--isolation=chroot", "--layers"]
    if base:
        command.append(f"--build-arg=BASE_IMAGE={base}")
    if platform:
        command.append(f"--platform={platform}")
    if os.environ.get("PIP_INDEX_URL"):
        command.append("--build-arg=PIP_INDEX_URL")  # By name: the value may hold a password.
    if code := subprocess.run([*command, f"--tag={tag}", str(ROOT)]).returncode:
        sys.exit(f"{builder} could not build the image (exit code {code}).")
    if builder == "buildah":
        prune()


def prune() -> None:
    """Drop all but the newest untagged images, since vfs keeps a full copy of the files for each."""
    listing = subprocess.check_output([*BUILDAH, "images", "--json", "--filter=dangling=true"])
    images = sorted(json.loads(listing) or [], key=lambda image: image["created"])
    for image in images[:-2]:  # The last build's own stages are its cache.
        subprocess.run([*BUILDAH, "rmi", image["id"]], capture_output=True)


def size(builder: str, tag: str) -> str:
    if builder == "buildah":
        return subprocess.check_output([*BUILDAH, "images", "--format={{.Size}}", tag], text=True).strip()
    count = subprocess.check_output([builder, "image", "inspect", "--format={{.Size}}", tag])
    return f"{int(count) / 10**6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tag", default="jvmpods:dev", help="default: %(default)s")
    parser.add_argument("--base", help="a Debian or Ubuntu image with Python; default: the Dockerfile's")
    parser.add_argument("--platform", help="such as linux/arm64; default: this machine's")
    parser.add_argument("--builder", choices=BUILDERS, help="default: the first that works")
    args = parser.parse_args()
    builder = choose(args.builder)
    build(builder, args.tag, args.base, args.platform)
    print(f"Built {args.tag} with {builder}: {size(builder, args.tag)}")
    if builder == "buildah":
        print(f"To push it: {' '.join(BUILDAH)} push {args.tag} DESTINATION")


if __name__ == "__main__":
    main()
