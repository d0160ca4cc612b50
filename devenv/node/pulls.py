"""What a kubelet with containerd says of an image that it cannot get."""

from __future__ import annotations

import re

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:{_LABEL}(?:\.{_LABEL})*(?::\d+)?/)?{_COMPONENT}(?:/{_COMPONENT})*"
    r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


class PullError(Exception):
    pass


def name_fault(image: str) -> str | None:
    if _REFERENCE.fullmatch(image):
        return None
    fault = "invalid reference format"
    if (repository := split(image)[1]) != repository.lower():
        fault += f": repository name ({repository}) must be lowercase"
    return f'Failed to apply default image tag "{image}": couldn\'t parse image name "{image}": {fault}'


def pull_error(image: str, answer: str) -> PullError:
    """`answer` is a key of the table below, or an HTTP status with its phrase."""
    host, repository, version = split(image)
    reference = f"{host}/{repository}{'@' if ':' in version else ':'}{version}"
    scheme = "http" if host.startswith(("localhost", "127.")) else "https"
    url = f"{scheme}://{host}/v2/{repository}/manifests/{version}"
    resolve = f'failed to pull and unpack image "{reference}": failed to resolve reference "{reference}"'
    denied = f"{resolve}: pull access denied, repository does not exist or may require authorization"
    unsent = f'{resolve}: failed to do request: Head "{url}": dial tcp'
    words = {
        "absent": f"rpc error: code = NotFound desc = {resolve}: {reference}: not found",
        "denied": f"{denied}: server message: insufficient_scope: authorization failed",
        "no login": f"{denied}: authorization failed: no basic auth credentials",
        "unreachable": f"{unsent}: lookup {host}: i/o timeout",
        "refused": f"{unsent} {host}: connect: connection refused",
    }
    return PullError(words.get(answer, f"{resolve}: unexpected status from HEAD request to {url}: {answer}"))


def chosen_error(image: str) -> PullError:
    """For a registry that is never asked: the image's name chooses the fault."""
    if "throttled" in image:
        return pull_error(image, "429 Too Many Requests")
    return pull_error(image, next((word for word in ("unreachable", "denied") if word in image), "absent"))


def split(image: str) -> tuple[str, str, str]:
    """Return the registry, the repository, and the digest or else the tag."""
    name, _, digest = image.partition("@")
    host, slash, rest = name.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        host, rest = "registry.invalid", name if slash else f"library/{name}"
    repository, _, tag = rest.partition(":")
    return host, repository, digest or tag or "latest"
