"""Lays the kwargs, `config_file`, jvmpods.yaml and the matching overrides over each other, for one launch."""

from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from jvmpods_api.models import Json
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import containers, task_container
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.documents import read_map
from jvmpods_coordinator.config.kwargs import Kwargs, Layers, Match, Override, PodKwargs, validate
from jvmpods_coordinator.config.origins import Layer, Origins


class DagBundle(NamedTuple):
    name: str | None
    root: Path | None
    """The folder of the run's own version, if the worker can reach it."""


class MatchContext(NamedTuple):
    """What overrides are matched against. A parse has only a bundle and a JAR."""

    bundle: str | None = None
    dag_id: str | None = None
    task_id: str | None = None
    queue: str | None = None
    jar: str | None = None
    """Of a native Dag, as a path within the bundle."""


class ResolvedConfig(NamedTuple):
    settings: PodKwargs
    """The last word on each kwarg. Those that are merged are to be read from `template`."""
    template: Json
    matches: list[Json]
    """The `match` of each override that applied."""
    match_context: MatchContext
    origins: Origins
    bundle_root: Path | None
    dag_folder: Path | None = None
    enlarged: bool = False
    """Whether `oom_retry_memory` has raised the template's memory."""


def resolve_config(
    kwargs: Kwargs,
    match_context: MatchContext,
    *on_top: PodKwargs,
    bundle_root: Path | None = None,
    dag_folder: Path | None = None,
) -> ResolvedConfig:
    """The relative paths of the layers `on_top` start from `dag_folder`."""
    names = ("the coordinator's kwargs", "config_file")
    sources = [Layer(source, name) for source, name in zip(read_layers(kwargs), names, strict=False)]
    layers = _with_overrides(sources, match_context)
    matches: list[Json] = []
    if bundle_root and (authors := bundle_file.read(bundle_root)):
        layers += _with_overrides([authors], match_context)
        # Bundles that share `jars_root` must not take each other's pools for older deploys of their own.
        matches.append({bundle_file.NAME: match_context.bundle})
    layers += [Layer(arguments, "the operator's arguments", dag_folder=dag_folder) for arguments in on_top]
    matches += [
        layer.kwargs.match.model_dump(exclude_none=True)
        for layer in layers
        if isinstance(layer.kwargs, Override)
    ]
    last_values = {
        name: getattr(layer.kwargs, name)
        for layer in layers
        for name in layer.kwargs.model_fields_set & PodKwargs.model_fields.keys()
    }
    settings, origins = PodKwargs.model_construct(**last_values), Origins(layers)
    template = merge({}, *(part for layer in layers for part in layer.templates), keep_nulls=True)
    _check_images(template)
    return ResolvedConfig(settings, template, matches, match_context, origins, bundle_root, dag_folder)


def _with_overrides(sources: list[Layer], match_context: MatchContext) -> list[Layer]:
    overrides = [(source, *found) for source in sources for found in enumerate(source.overrides)]
    return [
        *sources,
        *(
            source.override(index)
            for source, index, entry in overrides
            if _matches(entry.match, match_context)
        ),
    ]


def read_layers(kwargs: Kwargs) -> list[Layers]:
    if kwargs.config_file is None:
        return [kwargs]
    document = read_map(kwargs.config_file, "config_file")
    return [kwargs, validate(Layers, document, f"The settings in config_file {kwargs.config_file}")]


def _matches(match: Match, match_context: MatchContext) -> bool:
    for field, globs in match.model_dump(exclude_none=True).items():
        value = getattr(match_context, field)
        if value is None or not any(fnmatchcase(value, glob) for glob in globs):
            return False
    return True


def _check_images(template: Json) -> None:
    if not task_container(template).get("image"):
        message = 'image is required. Name one that has Java, such as "eclipse-temurin:21-jre".'
        raise LaunchError(Reason.INVALID_CONFIG, f"The kwargs are not valid: {message}")
    for container in containers(template):
        if not container.get("image"):
            raise LaunchError(
                Reason.INVALID_CONFIG,
                f"The container {container['name']} in pod_template has no image. If it is meant for the "
                "JVM, name it task.",
            )
