"""What the pods of a node share."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from devenv.node.client import Client
from devenv.node.images import Image
from devenv.node.services import Services


@dataclass(frozen=True)
class Surroundings:
    client: Client
    images: dict[str, Image]
    services: Services
    folder: Path
    logs: Path
    pulled: dict[str, Image] = field(default_factory=dict)
    """By the name that a pod gave. Unlike `images`, these are pulled again if the policy is Always."""
