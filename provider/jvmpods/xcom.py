"""Reads what a job left in its XCom file."""

from __future__ import annotations

import json
from typing import Any, NoReturn

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_link.protocol.constants import MAX_XCOM_SIZE, XCOM_DIR


def read_xcom(content: bytes | bytearray) -> Any:
    """An empty file is no XCom, as with `KubernetesPodOperator`. No error quotes it: it may hold a secret."""
    if len(content) > MAX_XCOM_SIZE:
        _refuse(
            f"is past the limit of {MAX_XCOM_SIZE // 2**20} MiB. Store the data elsewhere, and write where"
        )
    if content.startswith(b"cat: "):
        _refuse(f"cannot be read ({content.decode(errors='replace').strip()}). Write it as a plain file")
    try:
        return json.loads(content, parse_constant=_not_json) if content.strip() else None
    except json.JSONDecodeError as error:
        _refuse(f"is not valid JSON, at line {error.lineno}, column {error.colno}: {error.msg}")
    except UnicodeDecodeError as error:
        _refuse(f"is not UTF-8, at byte {error.start}. Write it in that encoding")
    except (RecursionError, ValueError) as error:
        _refuse(f"cannot be an XCom: {error}")


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}. Write null or a string instead")


def _refuse(problem: str) -> NoReturn:
    raise LaunchError(
        Reason.INVALID_XCOM, f"The job exited with code 0, but its {XCOM_DIR}/return.json {problem}."
    ) from None
