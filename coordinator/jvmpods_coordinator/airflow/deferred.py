"""Tells which of an operator's arguments Airflow resolves. It needs no import of Airflow."""

from __future__ import annotations

import os


def is_deferred(value: object) -> bool:
    """Whether it is known only when the task runs, as an XCom or a Dag's parameter is."""
    return hasattr(type(value), "resolve") and not isinstance(value, os.PathLike)
