"""Goes through a folder of Dags, with a process for each file, as Airflow's Dag processor does."""

from __future__ import annotations

import contextlib
import faulthandler
import pkgutil
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.dag_file import dag_files, import_file
from jvmpods_coordinator.airflow.findings import Findings
from jvmpods_coordinator.cli.forked import Died, forked
from jvmpods_coordinator.cli.source import first_bundle, load
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle

_CHECKER = "jvmpods.check:Checker"
"""By name, since the provider lies above this package."""
_OUR_WARNING = re.compile(r"UserWarning: (.*\b(jvmpods|JvmPodOperator)\b.*)")


def check_folder(
    root: Path, bundle_name: str | None, kwargs_file: str | None, coordinator: str | None
) -> list[Findings] | str:
    """Return why, if nothing can be checked."""

    def kwargs_of(key: str | None) -> Kwargs:
        return load(kwargs_file, key or coordinator, required=False).kwargs

    try:
        # First, since its local settings may import our operators.
        import airflow  # noqa: F401

        bundle = DagBundle(bundle_name or first_bundle(), root)
        return list(_findings(root, pkgutil.resolve_name(_CHECKER)(bundle, kwargs_of)))
    except LaunchError as error:
        return error.diagnosis.message
    except (Exception, SystemExit) as error:
        return f"Airflow cannot be loaded: {type(error).__name__}: {error}"


def _findings(root: Path, checker: Any) -> Iterator[Findings]:
    from jvmpods_coordinator.airflow.compat import conf

    limit = conf.getfloat("dag_processor", "dag_file_processor_timeout")
    yield from checker.check_bundle_file()
    files, unreadable = dag_files(root)
    yield from (Findings(name, faults=[error]) for name, error in unreadable.items())
    for file in files:
        name, began = str(Path(file).relative_to(root)), time.monotonic()
        try:
            yield from forked(partial(_check_file, file, name, root, checker, limit))
        except Died as death:
            why = f"It ends the process that imports it, with {death}."
            if time.monotonic() - began >= limit > 0:
                why = f"It takes longer than [dag_processor] dag_file_processor_timeout, {limit:g} s."
            yield Findings(name, faults=[f"It cannot be imported. {why}"])


def _check_file(file: str, name: str, root: Path, checker: Any, limit: float) -> list[Findings]:
    try:
        with _ending_after(limit):
            tasks, errors, warned = import_file(file, root)
    except BaseException as error:  # Airflow lets some through, and which differs between its releases.
        tasks, errors, warned = [], [f"{type(error).__name__}: {error}"], []
    faults = [f"It cannot be imported. {checker.redact(_without_source(error, file))}" for error in errors]
    warnings = [ours[1] for each in warned if (ours := _OUR_WARNING.search(each))]
    found = [Findings(name, faults=faults, warnings=warnings)] if faults or warnings else []
    for task in tasks:
        with _ending_after(limit):
            found += checker.check_task(task, name)
    return found


@contextlib.contextmanager
def _ending_after(seconds: float) -> Iterator[None]:
    """This watchdog needs no signal and no lock, so no code can hold it up."""
    if seconds > 0:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def _without_source(traceback: str, file: str) -> str:
    """A quoted line of the Dag may have a password."""
    lines = re.findall(rf'^  File "{re.escape(file)}", line (\d+)', traceback, re.MULTILINE)
    message = re.split(r"^  File .*\n(?:    .*\n)*", traceback, flags=re.MULTILINE)[-1].strip()
    return f"Line {lines[-1]}: {message}" if lines else message
