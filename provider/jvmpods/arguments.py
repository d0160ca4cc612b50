"""Checks a `JvmOperator`'s arguments: when its Dag is parsed, and again once they have been rendered."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from jvmpods.links import check_links
from jvmpods_api.models import MAX_SECONDS
from jvmpods_coordinator.airflow.compat import conf
from jvmpods_coordinator.airflow.deferred import is_deferred

MAY_HOLD_SECRETS = ("jar", "classpath", "command", "args", "properties", "env", "file_contents")
_TEXTS = (
    "jar",
    "main_class",
    "image",
    "working_dir",
    "coordinator",
    "jar_conn_id",
    "registry_conn_id",
    "kubernetes_conn_id",
)
TEMPLATED = tuple(dict.fromkeys((*MAY_HOLD_SECRETS, *_TEXTS, "links")))
_EXIT_CODES = range(256)
_LISTS = {
    "command": 'one entry for each word, such as ["bin/run", "--all"]. For a shell, use ["sh", "-c", "..."]',
    "args": 'one entry for each argument, such as ["--day", "{{ ds }}"]',
}
_COLLECTIONS = ("properties", "env", "file_contents", "resources", "jvm_args", "entrypoint", "jar_volumes")


def is_model(value: Any) -> bool:
    """Whether it is an object of `kubernetes.client`, which is too slow to import."""
    return hasattr(type(value), "openapi_types") and hasattr(type(value), "attribute_map")


def plain(value: Any) -> Any:
    """Turn paths into text, and Kubernetes' objects into the maps of a manifest, at any depth."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_model(value):
        fields = ((key, getattr(value, name)) for name, key in value.attribute_map.items())
        return {key: plain(field) for key, field in fields if field is not None}
    if isinstance(value, Mapping):
        return {os.fspath(key) if isinstance(key, os.PathLike) else key: plain(value[key]) for key in value}
    # The XComs of a mapped task come as a lazy sequence.
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray):
        return list(map(plain, value))
    return value


def as_text(value: Any) -> str:
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def exit_codes(given: Any) -> Any:
    return [given] if _is_number(given) else given


def has_template(value: Any) -> bool:
    return isinstance(value, str) and any(mark in value for mark in ("{{", "{%", "{#"))


def is_template(value: Any) -> bool:
    """With `render_template_as_native_obj`, a template may become a list or a map."""
    return isinstance(value, str) and value.strip().startswith("{{") and value.strip().endswith("}}")


def check_program(attributes: Mapping[str, Any]) -> None:
    given = {name for name, value in attributes.items() if value is not None}
    if not given & {"jar", "main_class", "command"} and ("classpath" in given or "image" not in given):
        raise ValueError("give jar, or classpath with main_class, or command, or image alone for its own.")


def check(attributes: Mapping[str, Any]) -> None:
    """Raises `ValueError`. It never quotes a value, which may be a secret."""
    given = {**attributes, **{name: plain(attributes.get(name)) for name in TEMPLATED}}
    for problem in _problems(given):
        raise ValueError(problem)
    check_links(given["links"])
    _check_queue(given.get("queue"))


def check_rendered(given: Mapping[str, Any]) -> None:
    """Takes a `Job`'s fields and its kwargs of a pod."""
    for name in (*_LISTS, *_COLLECTIONS):
        if isinstance(given.get(name), str):
            raise ValueError(f"{name} became text. Give a list or a map, with a template in each entry.")
    for problem in _problems({**given, "kubernetes_conn_id": given["cluster"].conn_id}):
        raise ValueError(problem)


def _check_queue(queue: str | None) -> None:
    """Airflow gives every task of such a queue to its coordinator, which would run another JAR instead."""
    routes = conf.getjson("sdk", "queue_to_coordinator", fallback={})
    if isinstance(routes, dict) and queue in routes:
        raise ValueError(
            f"the queue {queue} is in [sdk] queue_to_coordinator, so it runs only tasks of a language SDK. "
            f"Use another queue, and coordinator={routes[queue]!r} for that coordinator's kwargs."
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
        if not (value is None or is_deferred(value) or (isinstance(value, str) and value.strip())):
            yield f"{name} must be text, and not empty."
    entries = classpath if isinstance(classpath, list) else [classpath]
    if classpath is not None and not (
        entries and all(is_deferred(entry) or (isinstance(entry, str) and entry) for entry in entries)
    ):
        yield "classpath must be a path or a list of paths, and not empty."
    yield from _exit_code_problems(given)
    if not _is_interval(seconds(given.get("logging_interval"))):
        yield "logging_interval must be a positive number of seconds or a timedelta, or None for never."
    if has_template(given.get("deferrable")) or is_deferred(given.get("deferrable")):
        yield "deferrable is not templated. Give True or False."
    for name in _LISTS:
        yield from _list_problems(name, given.get(name))
    for name in ("properties", "env"):
        yield from _map_problems(name, given.get(name))
    yield from _content_problems(given.get("file_contents"))


def _exit_code_problems(given: Mapping[str, Any]) -> Iterator[str]:
    names = ("skip_on_exit_code", "fail_on_exit_code")
    if wrong := [name for name in names if not _are_exit_codes(given.get(name))]:
        yield f"{wrong[0]} must be a number or a list of numbers."
        return
    skip, fail = (exit_codes(given.get(name)) or () for name in names)
    if 0 in fail:
        yield "fail_on_exit_code cannot have 0, which is the code of success."
    for code in _EXIT_CODES if skip and fail else ():
        if code in skip and code in fail:
            yield f"the code {code} is in both skip_on_exit_code and fail_on_exit_code. Keep it in one."


def _is_interval(given: Any) -> bool:
    return given is None or ((_is_number(given) or isinstance(given, float)) and 0 < given <= MAX_SECONDS)


def _are_exit_codes(given: Any) -> bool:
    if isinstance(given, Iterable):
        return isinstance(given, Container) and all(_is_number(code) for code in given)
    return given is None or _is_number(given) or isinstance(given, Container)


def _is_number(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _list_problems(name: str, given: Any) -> Iterator[str]:
    if isinstance(given, list | tuple):
        for position, value in enumerate(given):
            yield from value_problems(f"{name}[{position}]", value)
    elif not (given is None or is_deferred(given) or is_template(given)):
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
            yield from value_problems(f"file_contents[{path!r}]", value)
    elif not (given is None or is_deferred(given) or is_template(given)):
        yield "file_contents must be a map from paths to text."


def _map_problems(name: str, given: Any) -> Iterator[str]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            if not isinstance(key, str) or not key or "=" in key or "\0" in key:
                yield f"each name in {name} must be text, not empty, and without = or NUL."
            yield from value_problems(f"{name}[{key!r}]", value)
    elif not (given is None or is_deferred(given) or is_template(given)):
        yield f"{name} must be a map from names to values."


def value_problems(where: str, value: Any) -> Iterator[str]:
    def placeholder(part: Any) -> None:
        if not is_deferred(part):
            raise TypeError(f"a {type(part).__name__} has no JSON form")

    try:
        json.dumps(plain(value), default=placeholder, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        cause = "it is not valid Unicode" if isinstance(error, UnicodeError) else error
        yield f"{where} cannot be passed to Java: {cause}. Turn it into text."
    if isinstance(value, str) and "\0" in value:
        yield f"{where} has a NUL character, which cannot be passed to a process."
