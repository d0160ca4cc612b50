"""Which layer set what, for the task log and for errors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from jvmpods_api.models import Json
from jvmpods_api.pod.template import task_container
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config.documents import line_of
from jvmpods_coordinator.config.kwargs import Layers, Override, PodKwargs
from jvmpods_coordinator.config.templates import templates_of


@dataclass(frozen=True)
class Layer:
    kwargs: PodKwargs
    name: str
    root: Path | None = None
    """For a layer of jvmpods.yaml: the bundle, which its paths must stay inside."""
    text: bytes | None = None
    """Of that file, to find lines in."""
    position: tuple[str | int, ...] = ()
    dag_folder: Path | None = None
    """For an operator's arguments: where their paths start."""

    @property
    def overrides(self) -> list[Override]:
        return list(self.kwargs.overrides) if isinstance(self.kwargs, Layers) else []

    def override(self, index: int) -> Layer:
        return replace(self, kwargs=self.overrides[index], position=("overrides", index))

    @cached_property
    def templates(self) -> list[Json]:
        return templates_of(self.kwargs, self.root or self.dag_folder)

    def where(self, *path: str | int) -> str:
        if self.text is not None:
            return f"{self.name}, line {line_of(self.text, *self.position, *path)}"
        return f"overrides[{self.position[1]}] of {self.name}" if self.position else self.name


class Origins:
    """A setting is a kwarg, or a part of one such as `resources.limits.memory` or `env.NAME`."""

    def __init__(self, layers: list[Layer]) -> None:
        self._last: dict[str, tuple[Layer, tuple[str, ...]]] = {}
        for layer in layers:
            self._last |= {name: (layer, (name,)) for name in layer.kwargs.model_fields_set}
            *manifests, from_kwargs = layer.templates
            for manifest in manifests:
                self._last |= {".".join(path): (layer, ("pod_template",)) for path in _settings(manifest)}
            self._last |= {".".join(path): (layer, path) for path in _settings(from_kwargs)}

    def of(self, setting: str) -> str | None:
        layer, path = self._last.get(setting, (None, ()))
        return layer.where(*path) if layer else None

    def confined_to(self, kwarg: str) -> Path | None:
        """The bundle, if its jvmpods.yaml had the last word on that kwarg."""
        return self._last[kwarg][0].root if kwarg in self._last else None

    @contextlib.contextmanager
    def blaming(self, *settings: str) -> Iterator[None]:
        """Add to an error where those were set."""
        try:
            yield
        except LaunchError as error:
            places = [
                f"`{setting}` is set in {where}." for setting in settings if (where := self.of(setting))
            ]
            raise LaunchError(error.diagnosis.reason, " ".join([error.diagnosis.message, *places])) from None


def _settings(template: Json) -> Iterator[tuple[str, ...]]:
    container = task_container(template)
    if "image" in container:
        yield ("image",)
    yield from (("env", entry["name"]) for entry in container.get("env") or [])
    for kind in ("limits", "requests"):
        yield from (("resources", kind, name) for name in (container.get("resources") or {}).get(kind) or {})
