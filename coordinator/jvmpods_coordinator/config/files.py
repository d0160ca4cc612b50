"""The worker's files that travel with a pod, and those that should have."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import reason_for

MAX_TOTAL_SIZE = 128 * 1024
"""They travel as annotations, of which Kubernetes allows a pod 256 KiB."""

_USE_A_VOLUME = "Mount it from a ConfigMap, a Secret or a claim through `pod_template` instead."
_PATH = re.compile(r"(?:^|[=:,@])(/[^=:,]+)")
_IN_EVERY_POD = ("/dev", "/proc", "/sys")


def read_files(paths: Mapping[str, str]) -> dict[str, str]:
    """Takes the worker's path of each path in the pod, and returns its text."""
    texts: dict[str, str] = {}
    room = MAX_TOTAL_SIZE
    for in_pod, path in paths.items():
        try:
            with open(path, "rb") as file:
                data = file.read(room + 1)
            if (room := room - len(data)) < 0:
                message = f"{path} takes `files` past their limit of {MAX_TOTAL_SIZE:,} bytes in all."
                raise LaunchError(Reason.INVALID_CONFIG, f"{message} {_USE_A_VOLUME}")
            texts[in_pod] = data.decode()
        except OSError as error:
            message = f"Cannot read {path} of `files`: {error.strerror}."
            raise LaunchError(reason_for(error), message) from None
        except UnicodeDecodeError:
            message = f"{path} of `files` is not UTF-8 text. {_USE_A_VOLUME}"
            raise LaunchError(Reason.INVALID_CONFIG, message) from None
    return texts


def only_on_worker(jvm_args: Iterable[str], in_pod: Iterable[str]) -> Iterator[str]:
    """Yield the worker's files that the arguments name, and that are under none of the paths `in_pod`."""
    folders = tuple(f"{path.rstrip('/')}/" for path in (*in_pod, *_IN_EVERY_POD))
    for argument in jvm_args:
        for path in map(os.path.normpath, _PATH.findall(argument)):
            if os.path.isfile(path) and not f"{path}/".startswith(folders):
                yield path
