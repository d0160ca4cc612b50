"""The coordinator's kwargs. docs/configuration.md says what each means."""

# No postponed annotations: each new worker process would have pydantic compile every one from text.

import difflib
import os
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, core_schema

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import MAX_SECONDS
from jvmpods_api.pod.template import check_nesting
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import as_json, as_text

M = TypeVar("M", bound=BaseModel)


def _text(value: Any) -> Any:
    text = os.fspath(value) if isinstance(value, os.PathLike) else as_text(value)
    if isinstance(text, str) and "\0" in text:
        raise ValueError("a NUL character cannot be passed to a process")
    if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
        raise ValueError("it is not valid Unicode text")
    return text


def _stripped(text: str) -> str:
    """Not `str.strip` itself: pydantic would load a tokenizer to read its signature, in each new worker."""
    return text.strip()


def _absolute(path: str) -> str:
    if not os.path.isabs(path):
        raise ValueError(f"{path!r} must be an absolute path")
    return os.path.normpath(path)


def _inside_volume(path: str) -> str:
    if ".." in path.split("/"):
        raise ValueError(f"{path!r} must stay inside the volume")
    return path.strip("/")


def _quantity(text: str) -> str:
    parse_quantity(text)
    return text


def _enough_memory(text: str) -> str:
    if parse_quantity(text) < 2**24:
        raise ValueError(f"{text} is too small for a JVM. Give it a unit, as in 512Mi or 2Gi")
    return text


def _date(text: str) -> str:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise ValueError(
            f"{text!r} is not a date such as 2026-10-30. Copy Airflow-Supervisor-Schema-Version from the "
            "manifest of the SDK's JAR"
        )
    return text


def _namespace(name: str) -> str:
    if not (name.isascii() and name.replace("-", "").isalnum() and name == name.lower() and len(name) < 64):
        raise ValueError(f"{name!r} is not a namespace: use up to 63 lower-case letters, digits and hyphens")
    return name


def _object_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name.strip()):
        raise ValueError(
            f"{name!r} is not a Kubernetes name: use lower-case letters, digits, dots and hyphens"
        )
    return name.strip()


def _relay_url(url: str) -> str:
    scheme, _, address = url.partition("://")
    host, colon, port = address.rstrip("/").rpartition("]")[2].partition(":")
    if scheme not in ("wss", "https") or not address or "/" in host or (colon and not port.isdigit()):
        raise ValueError(f"{url!r} must have the form wss://host:port")
    return url


def _volume_source(source: Any) -> Any:
    check_nesting(source, "it")
    if isinstance(source, dict):
        # A whole volume may be given, but in the pod it has a name of ours.
        source = {kind: fields for kind, fields in source.items() if kind != "name"}
    return as_json(source)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _path(value: Any) -> str:
    if not (isinstance(path := _text(value), str) and path):
        raise ValueError("each entry must be a path, and not empty")
    return path


def _files(given: Any) -> list[str] | dict[str, str]:
    """By hand, since a union would report each mistake once for each of its two forms."""
    if isinstance(given, Mapping):
        return {_path(source): _path(path) for source, path in given.items()}
    return list(map(_path, _listed(given)))


def _all_absolute(files: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
    for path in files:
        _absolute(path)
    return files


_AS_TEXT = BeforeValidator(_text, json_schema_input_type=str | float | bool)
ONE_OR_MORE = BeforeValidator(_listed, json_schema_input_type=str | float | list[str | float])

Text = Annotated[str, _AS_TEXT]
Name = Annotated[str, Field(min_length=1), _AS_TEXT]
ObjectName = Annotated[Name, AfterValidator(_object_name)]
AbsolutePath = Annotated[Name, AfterValidator(_absolute)]
Quantity = Annotated[Text, AfterValidator(_quantity)]
Globs = Annotated[list[Text], ONE_OR_MORE]
Files = Annotated[
    list[str] | dict[str, str],
    PlainValidator(_files, json_schema_input_type=str | float | list[str | float] | dict[str, str]),
]
AbsoluteFiles = Annotated[Files, AfterValidator(_all_absolute)]
"""The administrator's, which have no Dag's file to start from."""
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Timeout = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


class UnknownKeys(ValueError):
    def __init__(self, explanations: dict[str, str]) -> None:
        super().__init__("; ".join(explanations.values()))
        self.explanations = explanations


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError(f"must be a map, not {reprlib.repr(given)}")
        if unknown := [str(key) for key in given if key not in cls._valid_keys()]:
            raise UnknownKeys({key: cls._explain_unknown(key) for key in unknown})
        # A key with nothing after it, as when its entries have been commented out.
        return {key: value for key, value in given.items() if value is not None or key == "task_timeout"}

    @classmethod
    def _valid_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def _explain_unknown(cls, key: str) -> str:
        if issubclass(cls, PodKwargs) and key in Kwargs.model_fields:
            return f"{key} does not concern one pod, so it belongs among the coordinator's own kwargs"
        nearest = difflib.get_close_matches(key.lower(), cls._valid_keys(), 1, cutoff=0)[0]
        return f"{key} is not a known key (the nearest valid key is {nearest})"


class JarVolumeKwargs(_Strict):
    worker_path: AbsolutePath
    claim_name: ObjectName | None = None
    source: Annotated[dict[str, dict[str, Any]], BeforeValidator(_volume_source)] | None = None
    sub_path: Annotated[Text, AfterValidator(_inside_volume)] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.claim_name is None) == (self.source is None) or len(self.source or [1]) != 1:
            raise ValueError("give either claim_name, or source with one kind of Kubernetes volume")
        return self


class Resources(_Strict):
    requests: dict[str, Quantity | None] = {}
    limits: dict[str, Quantity | None] = {}


class Match(_Strict):
    dag_id: Globs | None = None
    task_id: Globs | None = None
    queue: Globs | None = None
    bundle: Globs | None = None
    jar: Globs | None = None


class PodKwargs(_Strict):
    """Those that an override or `config_file` may also set."""

    image: Annotated[Name, AfterValidator(_stripped)] | None = None
    image_has_shell: bool = True
    entrypoint: list[Name] = []
    java_executable: Name = "java"
    jvm_args: list[Text] = []
    classpath: Annotated[list[Name], ONE_OR_MORE] = []
    main_class: Text = ""
    schema_version: Annotated[Name, AfterValidator(_date)] | None = None
    namespace: Annotated[Name, AfterValidator(_namespace)] | None = None
    jar_volumes: list[JarVolumeKwargs] = []
    resources: Resources | None = None
    oom_retry_memory: Annotated[Quantity, AfterValidator(_enough_memory)] | None = None
    env: dict[Name, Text | None] = {}
    service_account: ObjectName | None = None
    files: Files = []
    pod_template: Annotated[
        Any, BeforeValidator(_text, json_schema_input_type=str | dict[str, Any] | None)
    ] = None
    task_startup_timeout: Timeout = 30
    launch_timeout: Timeout = 300
    reconnect_timeout: Timeout = 240
    task_timeout: Timeout | None = None
    durable: bool = False
    detach_timeout: Timeout = 3600
    failed_pod_ttl: Seconds = 3600
    warm_pods: Annotated[int, Field(ge=0, le=10_000)] = 0
    warm_idle_timeout: Timeout = 3600
    warm_max_age: Timeout = 900
    warm_preload: bool = True
    class_archive: bool = True


class Override(PodKwargs):
    match: Match
    files: AbsoluteFiles = []


# Otherwise each new worker process would build a second schema of all pod kwargs, with or without overrides.
_BUILT_WHEN_MET = GetPydanticSchema(
    lambda model, _: core_schema.no_info_plain_validator_function(model.model_validate)
)


class Layers(PodKwargs):
    """What `config_file` holds."""

    files: AbsoluteFiles = []
    overrides: list[Annotated[Override, _BUILT_WHEN_MET]] = []


class Kwargs(Layers):
    jars_root: Annotated[list[Name], BeforeValidator(_listed)] = []
    task_handler_bundle_name: Name | None = None
    config_file: Name | None = None
    parse_in: Annotated[Literal["pod", "local", "off"], BeforeValidator(_text)] = "pod"
    parse_cache_ttl: Seconds = 600
    kubeconfig: Name | None = None
    kube_context: Name | None = None
    relay_url: Annotated[Name, AfterValidator(_relay_url)] | None = None
    strict_tls: bool = True

    @model_validator(mode="after")
    def _one_place_for_jars(self) -> Self:
        if self.jars_root and self.task_handler_bundle_name:
            raise ValueError("jars_root and task_handler_bundle_name both say where the JARs are: keep one")
        return self


def validate(model: type[M], given: Any, source: str = "The coordinator's kwargs") -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = "; ".join(map(describe_fault, error.errors()[:10]))
        raise LaunchError(Reason.INVALID_CONFIG, f"{source} are not valid: {faults}.") from None


def describe_fault(fault: ErrorDetails) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    if fault["type"] == "value_error":
        message = fault["msg"].removeprefix("Value error, ")
    elif fault["type"] == "missing":
        message = "this key is required"
    else:
        # The value itself is left out, since `env` may hold a secret.
        message = fault["msg"].replace("Input should", "should").replace("dictionary", "map")
    return f"{where}: {message}" if where else message
