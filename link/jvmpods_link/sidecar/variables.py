"""Kubernetes' `$(NAME)`, for the words and variables that come over the link instead of in the pod."""

from __future__ import annotations

import re
from collections.abc import Mapping

from jvmpods_link.sidecar.command import JobInput

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")


def expanded(job: JobInput, container: Mapping[str, str]) -> JobInput:
    """A variable sees the container's and those before it. The words see all."""
    known, env = dict(container), {}
    for name, value in job.env.items():
        known[name] = env[name] = _expand(value, known)
    command, args = ([_expand(word, known) for word in words] for words in (job.command, job.args))
    return job._replace(command=command, args=args, env=env)


def _expand(text: str, known: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else known.get(found[1], found[0]), text)
