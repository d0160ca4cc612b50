"""Which Airflow is installed, found without importing it, and what that release can do."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, version

from jvmpods_api import __version__
from jvmpods_api.reasons import LaunchError, Reason

COORDINATORS_SINCE = (3, 3)
NATIVE_DAGS_SINCE = (3, 4)
NEWEST_TESTED = (3, 4)
LONGEST_RETRY_REASON = 500
"""The size of the column, in each release."""


def installed_version() -> str:
    try:
        return version("apache-airflow-core")
    except PackageNotFoundError:
        return version("apache-airflow")  # Airflow 2 is one package.


def airflow_series() -> tuple[int, ...]:
    return series_of(installed_version())


def series_of(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.split(".")[:2])


def untested(release: str) -> str | None:
    """A warning for a release that is newer than any that the tests have run on."""
    if series_of(release) <= NEWEST_TESTED:
        return None
    newest = ".".join(map(str, NEWEST_TESTED))
    return (
        f"Airflow is {release}, and jvmpods {__version__} is tested up to {newest}. It uses parts of Airflow "
        "that are not public, so upgrade jvmpods if a task misbehaves."
    )


def require_coordinators() -> None:
    if airflow_series() < COORDINATORS_SINCE:
        raise LaunchError(
            Reason.VERSION_SKEW,
            f"Airflow is {installed_version()}, which has no coordinators. Upgrade it to 3.3 for stub tasks, "
            "or to 3.4 for native Java Dags too. To check a JvmOperator, pass --dag-file.",
        )


def abilities() -> str:
    if airflow_series() < COORDINATORS_SINCE:
        return "JvmOperator (stub tasks need Airflow 3.3, and native Java Dags 3.4)"
    if airflow_series() >= NATIVE_DAGS_SINCE:
        return "JvmOperator, stub tasks and native Java Dags"
    return (
        "JvmOperator and stub tasks of Java SDK 1.0.0-beta1 (native Java Dags and SDK 1.0.0 need Airflow 3.4)"
    )
