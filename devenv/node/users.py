"""Who a container runs as, by the rules of a kubelet with containerd."""

from __future__ import annotations

from typing import NamedTuple

from devenv.cluster.api import Object
from devenv.node.environment import ConfigError
from devenv.node.images import Image

DEFAULT_PASSWD = "root:x:0:0:root:/root:/bin/sh\n"


class UnknownUser(ConfigError):
    pass


class User(NamedTuple):
    uid: int
    gid: int
    home: str


def non_root_fault(image: Image, security: Object) -> str | None:
    user = _named(image, security)
    if not security.get("runAsNonRoot"):
        return None
    if not user.isdigit():
        return (
            f"container has runAsNonRoot and image has non-numeric user ({user}), "
            "cannot verify user is non-root"
        )
    if int(user):
        return None
    if "runAsUser" in security:
        return "container's runAsUser breaks non-root policy"
    return "container has runAsNonRoot and image will run as root"


def user_of(image: Image, security: Object) -> User:
    user, passwd = _named(image, security), image.own_file("/etc/passwd")
    for line in (passwd.read_text(errors="replace") if passwd else DEFAULT_PASSWD).splitlines():
        fields = line.split(":")
        if len(fields) == 7 and fields[2 if user.isdigit() else 0] == user:
            return User(int(fields[2]), security.get("runAsGroup", int(fields[3])), fields[5])
    if not user.isdigit():
        raise UnknownUser("failed to create containerd container: no users found")
    return User(int(user), security.get("runAsGroup", 0), "/")


def _named(image: Image, security: Object) -> str:
    """A kubelet hands the runtime the image's user without its group."""
    return str(security.get("runAsUser", image.user.partition(":")[0] or 0))
