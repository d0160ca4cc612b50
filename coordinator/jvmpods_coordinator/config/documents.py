"""Reads JSON and YAML that people typed, keeping how they spelled each scalar.

Whether `1.10`, `0755` or `off` is text depends on the field, which only the caller knows. PyYAML alone
would hand the JVM `1.1`, `493` and `False`, and its BaseLoader would turn a template's numbers into text.
"""

from __future__ import annotations

import contextlib
import errno
import json
import re
from typing import Any

import yaml

from jvmpods_api.reasons import LaunchError, Reason

MAX_FILE_SIZE = 1024 * 1024
_MAX_NODES = 100_000
_MISTAKES = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)
_HINTS = [
    (r"^```", "Remove the Markdown fence."),
    (r"^ *\t", "Indent YAML with spaces, not tabs."),
    (r"^\s*//", "Comments start with #, not //."),
    ("\N{NO-BREAK SPACE}", "The file has a no-break space, as text from a web page may: retype it."),
]


class _Integer(int):
    spelling: str


class _Real(float):
    spelling: str


class _Truth(str):
    """One of YAML's other spellings of a boolean, such as `no` or `True`."""


def as_text(value: Any) -> Any:
    """Turn a number or a boolean into the text that was typed. Leave anything else for validation."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | _Truth):
        return getattr(value, "spelling", None) or str(value)
    return value


def as_json(value: Any) -> Any:
    """Give each scalar that is not known to be text the meaning that it has for kubectl."""
    if isinstance(value, dict):
        return {str(as_text(key)): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, _Truth):
        return value.lower() in ("yes", "on", "true")
    if isinstance(value, _Integer | _Real):
        return int(value) if isinstance(value, int) else float(value)
    return value


def reason_for(error: OSError) -> Reason:
    """A wrong path stays wrong, but a volume that fails may answer the next try."""
    return Reason.INVALID_CONFIG if error.errno in _MISTAKES else Reason.JAR_UNAVAILABLE


def read_map(path: str, what: str) -> dict[str, Any]:
    """`what` names the file's part in an error, such as `pod_template`."""
    try:
        with open(path, "rb") as file:
            return parse_map(file.read(MAX_FILE_SIZE + 1), path, what)
    except OSError as error:
        raise LaunchError(reason_for(error), f"Cannot read {what} {path}: {error.strerror}.") from None


def parse_map(data: bytes, path: str, what: str) -> dict[str, Any]:
    try:
        if len(data) > MAX_FILE_SIZE:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_SIZE:,} bytes")
        document = _parse(data)
        if not isinstance(document, dict):
            raise ValueError("it must hold one YAML or JSON map, such as `key: value`")
    except UnicodeDecodeError as error:
        message = f"byte {error.start} is not UTF-8. Save the file as UTF-8."
        raise LaunchError(Reason.INVALID_CONFIG, f"Cannot read {what} {path}: {message}") from None
    except RecursionError:
        message = "its maps and lists are nested too deeply."
        raise LaunchError(Reason.INVALID_CONFIG, f"Cannot read {what} {path}: {message}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise LaunchError(Reason.INVALID_CONFIG, f"Cannot read {what} {path}: {error}") from None
    return document


def line_of(data: bytes, *path: str | int) -> int:
    """The line of that key or item in a document that `read_map` took, or of its nearest parent."""
    line = 1
    # JSON may be indented with tabs, and little else of it is not YAML.
    with contextlib.suppress(yaml.YAMLError):
        roots = yaml.compose_all(data.replace(b"\t", b" "), _Loader)
        node: yaml.Node | None = next((root for root in roots if isinstance(root, yaml.MappingNode)), None)
        for step in path:
            children: dict[str | int, tuple[yaml.Node, yaml.Node]] = {}
            if isinstance(node, yaml.MappingNode):
                children = {str(key.value): (key, value) for key, value in node.value}
            elif isinstance(node, yaml.SequenceNode):
                children = {index: (item, item) for index, item in enumerate(node.value)}
            if step not in children:
                break
            start, node = children[step]
            line = start.start_mark.line + 1
    return line


def _parse(data: bytes) -> Any:
    """Both libraries tell the encoding from the bytes."""
    try:
        # First, since YAML refuses JSON that is indented with tabs.
        return json.loads(
            data,
            object_pairs_hook=_unique_keys,
            parse_int=lambda digits: _spelled(int(digits), digits),
            parse_constant=lambda word: _spelled(float(word), word),
            parse_float=lambda digits: _spelled(float(digits), digits),
        )
    except json.JSONDecodeError:
        documents = _parse_yaml(data)
    if len(documents) > 1:
        raise ValueError(f"it holds {len(documents)} YAML documents, and must hold one")
    _check_size(documents)
    return documents[0] if documents else {}


def _parse_yaml(data: bytes) -> list[Any]:
    try:
        return [document for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.YAMLError as error:
        hints = [hint for pattern, hint in _HINTS if re.search(pattern.encode(), data, re.MULTILINE)]
        raise ValueError("\n".join([str(error).replace('in "<byte string>", ', "on "), *hints])) from None


def _check_size(document: Any) -> None:
    """Aliases let a small file expand without bound."""
    waiting = [document]
    for _ in range(_MAX_NODES):
        if not waiting:
            return
        node = waiting.pop()
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    raise ValueError(f"its aliases expand to more than {_MAX_NODES:,} values")


def _unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _twice(key)
        found[key] = value
    return found


def _twice(key: str, where: str = "") -> ValueError:
    return ValueError(f"the key {key} appears twice in one map{where}. Remove one of them.")


def _spelled(number: float, spelling: str) -> _Integer | _Real:
    kept = _Integer(number) if isinstance(number, int) else _Real(number)
    kept.spelling = spelling
    return kept


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in lines:
                raise _twice(key.value, f", on line {lines[key.value]} and line {key.start_mark.line + 1}")
            lines[key.value] = key.start_mark.line + 1
        return {as_text(key): value for key, value in super().construct_mapping(node, deep).items()}


def _boolean(loader: _Loader, node: yaml.ScalarNode) -> bool | str:
    return loader.construct_yaml_bool(node) if node.value in ("true", "false") else _Truth(node.value)


for _tag, _constructor in {
    "int": lambda loader, node: _spelled(loader.construct_yaml_int(node), node.value),
    "float": lambda loader, node: _spelled(loader.construct_yaml_float(node), node.value),
    "bool": _boolean,
    "timestamp": lambda loader, node: node.value,
    "value": lambda loader, node: node.value,
}.items():
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _constructor)
