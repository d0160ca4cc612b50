"""A JAR in Airflow's object storage. Each provider raises errors of its own, beside Python's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

from airflow.sdk import ObjectStoragePath

from jvmpods_api.models import digest
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.jars.download import Body, Interrupted

_BLOCK = 8 * 2**20
"""Each is a request."""
_PROVIDERS = {
    "amazon[s3fs]": ("s3", "s3a", "s3n"),
    "google": ("gs", "gcs"),
    "microsoft-azure": ("abfs", "abfss", "adl"),
}


class ObjectSource:
    def __init__(self, url: str, conn_id: str | None, login_cure: str, redact: Callable[[str], str]) -> None:
        self.shown, self.key = url.partition("?")[0], digest(url, conn_id)
        self._login_cure, self._redact = login_cure, redact
        try:
            path = ObjectStoragePath(url, conn_id=conn_id)
            self._files: Any = path.fs
            self._path: str = path.path
        except Exception as error:
            scheme = url.partition(":")[0]
            provider = next((name for name, schemes in _PROVIDERS.items() if scheme in schemes), None)
            package = f"apache-airflow-providers-{provider}" if provider else f"a provider for {scheme}://"
            raise LaunchError(
                Reason.INVALID_CONFIG,
                f"Airflow cannot open {self.shown}: {self._quote(error)}. Check that the worker has "
                f"{package}, and that `jar_conn_id` is a connection for it.",
            ) from None

    def version(self) -> str:
        return self._describe()[0]

    @contextlib.contextmanager
    def open(self) -> Iterator[Body]:
        with contextlib.closing(self._blocks()) as blocks:
            yield Body(*self._describe(), blocks)

    def _describe(self) -> tuple[str, int | None]:
        with self._explaining():
            self._files.invalidate_cache()
            found = self._files.info(self._path)
        if found["type"] == "directory":
            message = f"{self.shown} is a folder. Give the address of each JAR in it."
            raise LaunchError(Reason.INVALID_CONFIG, message)
        # As fsspec's own `ukey`, which would ask again.
        return digest(str(found)), found["size"]

    def _blocks(self) -> Generator[bytes, None, None]:
        with self._explaining(), self._files.open(self._path, "rb", block_size=_BLOCK) as file:
            yield from iter(partial(file.read, _BLOCK), b"")

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            cure = "Check the address, and that the JAR has been published."
            raise LaunchError(Reason.INVALID_CONFIG, f"There is no JAR at {self.shown}. {cure}") from None
        except PermissionError as error:
            message = f"{self.shown} is refused: {self._quote(error)}. {self._login_cure}"
            raise LaunchError(Reason.ACCESS_DENIED, message) from None
        except Exception as error:
            raise Interrupted(self._quote(error)) from None

    def _quote(self, error: Exception) -> str:
        return self._redact(re.sub(r"\?\S+", "", str(error))).rstrip(".") or type(error).__name__
