"""What the pods of a node share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tests.support.node.client import Client
from tests.support.node.images import Image
from tests.support.node.services import Services


@dataclass(frozen=True)
class Surroundings:
    client: Client
    images: dict[str, Image]
    services: Services
    folder: Path
    logs: Path
