"""Checks a `JvmOperator`'s arguments: when its Dag is parsed, and again once they have been rendered."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import XComArg

from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.compat import conf
from jvmpods_coordinator.config.kwargs import PodKwargs, validate
from jvmpods_coordinator.config.templates import templates_of

MAY_HOLD_SECRETS = ("jar", "classpath", "command", "args", "properties", "env", "file_contents")
TEMPLATED = (*MAY_HOLD_SECRETS, "main_class", "image", "working_dir")
_TEXTS = ("jar", "main_class", "image", "working_dir", "coordinator", "jar_conn_id", "registry_conn_id")
_LISTS = {
    "command": 'one entry for each word, such as ["bin/run", "--all"]. For a shell, use ["sh", "-c", "..."]',
    "args": 'one entry for each argument, such as ["--day", "{{ ds }}"]',
}


def paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(paths_as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def without_resources(kwargs: dict[str, Any]) -> dict[str, Any]:
    """In a mapped task, Airflow would take `resources` for its own argument of that name."""
    return {"container_resources" if name == "resources" else name: value for name, value in kwargs.items()}


def as_text(value: Any) -> str:
    value = paths_as_text(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=list)


def pod_kwargs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arguments that are kwargs of a pod. Those that are templated stay with the operator."""
    given = {**arguments, "resources": arguments.get("resources") or arguments.get("container_resources")}
    return {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name in PodKwargs.model_fields
        if name not in TEMPLATED and (value := given.get(name)) is not None
    }


def check(attributes: Mapping[str, Any]) -> None:
    """Takes an operator's, and raises `ValueError`. It never quotes a value, which may be a secret."""
    given = {name for name in TEMPLATED if attributes[name] is not None}
    if not given & {"jar", "main_class", "command"} and ("classpath" in given or "image" not in given):
        raise ValueError("give jar, or classpath with main_class, or command, or image alone for its own.")
    _check(attributes, attributes["pod_kwargs"])


def check_partial(kwargs: Mapping[str, Any]) -> None:
    """Airflow makes a mapped task's operator only when it runs. What is missing here may yet be expanded."""
    given = {name: paths_as_text(value) for name, value in kwargs.items()}
    try:
        _check(given, pod_kwargs(given))
    except ValueError as error:
        raise ValueError(f"{kwargs.get('task_id', '@task.jvm')}: {error}") from None


def check_rendered(given: Mapping[str, Any]) -> None:
    for name in (*_LISTS, "properties", "env", "file_contents"):
        if isinstance(given[name], str):
            raise ValueError(f"{name} became text. Give a list or a map, with a template in each entry.")
    for problem in _problems(given):
        raise ValueError(problem)


def _check(given: Mapping[str, Any], of_the_pod: Mapping[str, Any]) -> None:
    for problem in _problems(given):
        raise ValueError(problem)
    _check_queue(given.get("queue"))
    known = {name: value for name, value in of_the_pod.items() if not _is_deferred(value)}
    try:
        layer = validate(PodKwargs, known, "The arguments")
        # A file is read where the task runs.
        if not isinstance(layer.pod_template, str):
            templates_of(layer)
    except LaunchError as error:
        raise ValueError(error.diagnosis.message) from None


def _check_queue(queue: str | None) -> None:
    """Airflow gives every task of such a queue to its coordinator, which would run another JAR instead."""
    routes = conf.getjson("sdk", "queue_to_coordinator", fallback={})
    if isinstance(routes, dict) and queue in routes:
        raise ValueError(
            f"the queue {queue} is in [sdk] queue_to_coordinator, so it runs only tasks of a language SDK. "
            f"Use another queue, and coordinator={routes[queue]!r} for that coordinator's kwargs."
        )


def _is_deferred(value: Any) -> bool:
    """Whether it is known only when the task runs, as an XCom or a Dag's parameter is."""
    return isinstance(value, XComArg) or (
        hasattr(type(value), "resolve") and not isinstance(value, os.PathLike)
    )


def _problems(given: Mapping[str, Any]) -> Iterator[str]:
    classpath, command = given.get("classpath"), given.get("command")
    if command is not None and any(
        given.get(name) is not None for name in ("jar", "classpath", "main_class")
    ):
        yield "command excludes jar, classpath and main_class. To bring a JAR along, list it in `files`."
    if isinstance(command, list | tuple) and (
        not command or (isinstance(command[0], str) and not command[0])
    ):
        yield "command must begin with a program. Leave it out to run the image's own."
    if given.get("jar") is not None and (classpath is not None or given.get("main_class") is not None):
        yield "give either jar, or classpath with main_class. A jar's manifest names the other two."
    for name in _TEXTS:
        value = given.get(name)
        if not (value is None or _is_deferred(value) or (isinstance(value, str) and value.strip())):
            yield f"{name} must be text, and not empty."
    entries = classpath if isinstance(classpath, list) else [classpath]
    if classpath is not None and not (
        entries and all(_is_deferred(entry) or (isinstance(entry, str) and entry) for entry in entries)
    ):
        yield "classpath must be a path or a list of paths, and not empty."
    if not _are_exit_codes(given.get("skip_on_exit_code")):
        yield "skip_on_exit_code must be a number or a list of numbers."
    for name in _LISTS:
        yield from _list_problems(name, given.get(name))
    for name in ("properties", "env"):
        yield from _map_problems(name, given.get(name))
    yield from _content_problems(given.get("file_contents"))


def _are_exit_codes(given: Any) -> bool:
    if isinstance(given, Iterable):
        return isinstance(given, Container) and all(_is_number(code) for code in given)
    return given is None or _is_number(given) or isinstance(given, Container)


def _is_number(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _is_template(value: Any) -> bool:
    """With `render_template_as_native_obj`, a template may become a list or a map."""
    return isinstance(value, str) and value.strip().startswith("{{") and value.strip().endswith("}}")


def _list_problems(name: str, given: Any) -> Iterator[str]:
    if isinstance(given, list | tuple):
        for position, value in enumerate(given):
            yield from _value_problems(f"{name}[{position}]", value)
    elif not (given is None or _is_deferred(given) or _is_template(given)):
        yield f"{name} must be a list with {_LISTS[name]}."


def _content_problems(given: Any) -> Iterator[str]:
    if isinstance(given, Mapping):
        for path, value in given.items():
            if not isinstance(path, str) or not path or path.endswith("/") or "\0" in path:
                yield "each key of file_contents must be the path of a file, as text."
            elif "{{" in path:
                yield f"the path {path} in file_contents is not rendered. Only its text is a template."
            if value is None or isinstance(value, bytes):
                yield f"file_contents[{path!r}] must be text. For any other bytes, use `files`."
            yield from _value_problems(f"file_contents[{path!r}]", value)
    elif not (given is None or _is_deferred(given) or _is_template(given)):
        yield "file_contents must be a map from paths to text."


def _map_problems(name: str, given: Any) -> Iterator[str]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            if not isinstance(key, str) or not key or "=" in key or "\0" in key:
                yield f"each name in {name} must be text, not empty, and without = or NUL."
            yield from _value_problems(f"{name}[{key!r}]", value)
    elif not (given is None or _is_deferred(given) or _is_template(given)):
        yield f"{name} must be a map from names to values."


def _value_problems(where: str, value: Any) -> Iterator[str]:
    def placeholder(part: Any) -> None:
        if not (_is_deferred(part) or (isinstance(part, Sequence) and not isinstance(part, bytes))):
            raise TypeError(f"a {type(part).__name__} has no JSON form")

    try:
        json.dumps(paths_as_text(value), default=placeholder, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        cause = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
        yield f"{where} cannot be passed to Java: {cause}. Turn it into text."
    if isinstance(value, str) and "\0" in value:
        yield f"{where} has a NUL character, which cannot be passed to a process."
