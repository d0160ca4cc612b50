"""The names of the classes that a task has loaded, which are all that it contributes to an archive."""

from __future__ import annotations

import re

CLASS_LIST_PATH = "/v1/class-list"
LINKED_PATHS_PATH = "/v1/class-archive/linked-paths"
"""For the paths that the classpath's manifests name, one in each line."""
MAX_CLASS_LIST_SIZE = 4 * 1024 * 1024
MAX_LINKED_PATHS_SIZE = 48 * 1024
"""They become a part of a sidecar's first argument, which Linux limits to 128 KiB."""

_NAME = r"(?=.{1,1000}$)[\w$-]+(?:/[\w$-]+)*"


def names_in(listing: bytes) -> bytes:
    """From what -XX:DumpLoadedClassList writes, less lambdas and the classes of the program's own loaders."""
    lines = listing.decode(errors="replace").split("\n")[:-1]
    names = (line.partition(" ")[0] for line in lines if " source: " not in line)
    kept = "".join(f"{name}\n" for name in dict.fromkeys(names) if re.fullmatch(_NAME, name))
    return kept.encode()


def is_class_list(content: bytes) -> bool:
    return 0 < len(content) <= MAX_CLASS_LIST_SIZE and names_in(content) == content
