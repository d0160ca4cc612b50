"""What a worker sends to a job over the link, and so keeps out of every Kubernetes object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jvmpods_api.reasons import LaunchError, Reason

_LONGEST_ENTRY = 128 * 1024 - 4
"""Linux's limit for one argument or variable, less `-D` and the NUL."""
_LARGEST_INPUT = 1024 * 1024


class JobInput(NamedTuple):
    args: Sequence[str]
    properties: Mapping[str, str]
    env: Mapping[str, str]
    command: Sequence[str] = ()
    contents: Sequence[str] = ()
    """The text of each of the recipe's `content_paths`."""

    def encode(self) -> bytes:
        """As Job.java and the sidecar read it. The limits are those of a new JVM, which any job may need."""
        entries = {
            **{f"command[{position}]": f"C{word}" for position, word in enumerate(self.command)},
            **{f"args[{position}]": f"A{value}" for position, value in enumerate(self.args)},
            **{f"properties[{name!r}]": f"D{name}={value}" for name, value in self.properties.items()},
            **{f"env[{name!r}]": f"E{name}={value}" for name, value in self.env.items()},
        }
        hint = "Pass the place of large data, such as a URL or one of `files`, instead of the data."
        for where, entry in entries.items():
            if len(entry.encode()) > _LONGEST_ENTRY:
                raise LaunchError(Reason.INVALID_CONFIG, f"{where} is past Linux's limit of 128 KiB. {hint}")
        contents = (f"F{index}={text}" for index, text in enumerate(self.contents))
        data = "".join(f"{entry}\0" for entry in (*entries.values(), *contents)).encode()
        if len(data) > _LARGEST_INPUT:
            message = (
                f"command, args, properties, env and file_contents have {len(data):,} bytes, "
                f"and the limit is {_LARGEST_INPUT:,}."
            )
            raise LaunchError(Reason.INVALID_CONFIG, f"{message} {hint}")
        return len(data).to_bytes(4) + data
