"""The table from image names to what is on this machine."""

from __future__ import annotations

import compileall
import hashlib
import sys
from dataclasses import dataclass, field
from pathlib import Path

from devenv import images
from devenv.tools import ROOT, TOOLS, busybox, java_home

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo")
_PROGRAMS = ("/usr/bin", "/bin")
_JAVA_HOME = "/opt/java/openjdk"


@dataclass
class Image:
    env: dict[str, str]
    user: str = ""
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    working_dir: str = ""
    binds: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    root: Path | None = None
    """The unpacked layers, if it has any. `binds` and `links` lie over them."""
    pulled_digest: str | None = None

    @property
    def digest(self) -> str:
        return self.pulled_digest or f"sha256:{hashlib.sha256(repr(self).encode()).hexdigest()}"

    def own_file(self, path: str) -> Path | None:
        layered = self.root and self.root / path.lstrip("/")
        return self.binds.get(path) or (layered if layered and layered.is_file() else None)

    def borrow(self, *paths: str | Path) -> None:
        """Show files of this machine at their own paths."""
        for path in map(Path, paths):
            if any(path.is_relative_to(shown) for shown in self.binds):
                continue
            if path.is_symlink() and path.parent == Path("/"):
                self.links[str(path)] = str(path.readlink())
            elif path.exists():
                self.binds[str(path)] = path


def image_table() -> dict[str, Image]:
    """JDK 8 is installed on first use, and so is its image."""
    table = {images.JAVA[version]: java_image(java_home(version)) for version in (17, 21)}
    return {**table, images.SHELL_LESS_JAVA: _java(java_home(21)), images.OPERATOR: operator_image(ROOT)}


def java_image(home: Path) -> Image:
    return _java(home, *_PROGRAMS)


def bare_java_image(home: Path, env: dict[str, str], files: dict[str, str]) -> Image:
    """One that sets no locale. `files` are this machine's, by their path in the image."""
    image = java_image(home)
    del image.env["LANG"]
    image.env |= env
    image.binds |= {target: Path(source) for target, source in files.items()}
    return image


def _java(home: Path, *programs: str) -> Image:
    image = Image({"PATH": f"{_JAVA_HOME}/bin:{_PATH}", "JAVA_HOME": _JAVA_HOME, "LANG": "C.UTF-8"})
    image.cmd = ["java"]
    image.borrow(*_LIBRARIES, *programs)
    if (home.parents[1] / "conda-meta").exists():  # It loads libraries from the folder above its home.
        image.binds["/opt/java/lib"] = home.parent
        image.links[_JAVA_HOME] = f"lib/{home.name}"
    else:  # A distribution's JDK links to its settings in /etc.
        image.borrow(home, *Path("/etc").glob("java*"), "/etc/ssl/certs/java", "/etc/crypto-policies")
        image.links[_JAVA_HOME] = str(home)
    return image


def operator_image(checkout: Path) -> Image:
    venv = checkout / ".venv"
    sources = [path.parent for path in checkout.glob("*/jvmpods*") if (path / "__init__.py").exists()]
    for folder in sources:  # A container cannot write bytecode, and the real image has it.
        compileall.compile_dir(folder, quiet=2)
    image = Image({"PATH": f"{venv / 'bin'}:{_PATH}", "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}, "65532")
    image.cmd = ["python", "-m", "jvmpods_operator"]
    image.borrow(*_LIBRARIES, *_PROGRAMS, venv, *sources)
    if sys.base_prefix != "/usr":
        image.borrow(sys.base_prefix, Path(sys.base_prefix).resolve())
    link = venv / "bin" / "python"
    while link.is_symlink():  # The way to the interpreter may lead through other folders.
        link = link.parent / link.readlink()
        image.borrow(link.parent)
    if shell := busybox():
        image.binds["/usr/local/lib/jvmpods/busybox"] = shell
    if (library := TOOLS / "libnss_wrapper.so").exists():
        image.binds["/usr/local/lib/jvmpods/libnss_wrapper.so"] = library
    return image
