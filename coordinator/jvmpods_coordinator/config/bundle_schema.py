"""What jvmpods.yaml may hold.

`python -m jvmpods_coordinator.config.bundle_schema FILE` writes its JSON Schema.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import line_of
from jvmpods_coordinator.config.kwargs import (
    Files,
    Kwargs,
    Layers,
    Override,
    PodKwargs,
    UnknownKeys,
    describe_fault,
)

_ADMINISTRATORS = {"namespace", "jar_volumes", *(Kwargs.model_fields.keys() - Layers.model_fields.keys())}


class _AuthorsKwargs(PodKwargs):
    files: Files = []

    @classmethod
    def _valid_keys(cls) -> list[str]:
        return [key for key in cls.model_fields if key not in _ADMINISTRATORS]

    @classmethod
    def _explain_unknown(cls, key: str) -> str:
        if key in _ADMINISTRATORS:
            return f"{key} belongs to Airflow's administrator. Remove it, and ask them to set it"
        return super()._explain_unknown(key)


class BundleOverride(_AuthorsKwargs, Override):
    """Settings for the tasks that `match` names."""


class BundleFile(_AuthorsKwargs, Layers):
    """The pods of a Dag bundle's Java tasks. docs/configuration.md of jvmpods says what each key means."""

    overrides: list[BundleOverride] = []  # type: ignore[assignment]


def validate_file(path: Path, document: Json, text: bytes) -> BundleFile:
    try:
        return BundleFile.model_validate(document)
    except ValidationError as error:
        faults = [found for fault in error.errors()[:10] for found in _located(fault, text)]
        raise LaunchError(Reason.INVALID_CONFIG, " ".join(f"{path}, {fault}." for fault in faults)) from None


def json_schema() -> Json:
    schema = BundleFile.model_json_schema()
    for model in (schema, schema["$defs"][BundleOverride.__name__]):
        model["properties"] = {
            key: value for key, value in model["properties"].items() if key not in _ADMINISTRATORS
        }
    del schema["$defs"]["JarVolumeKwargs"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "jvmpods.yaml"}


def _located(fault: ErrorDetails, text: bytes) -> Iterator[str]:
    if isinstance(cause := fault.get("ctx", {}).get("error"), UnknownKeys):
        for key, explanation in list(cause.explanations.items())[:10]:
            yield f"line {line_of(text, *fault['loc'], key)}: {explanation}"
    else:
        yield f"line {line_of(text, *fault['loc'])}: {describe_fault(fault)}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(json_schema(), indent=2) + "\n", encoding="utf-8")
