"""The worker's Kubernetes client, kept between the tasks of one process."""

from __future__ import annotations

import json
import os
import ssl
import time
from functools import lru_cache

from jvmpods_api import __version__
from jvmpods_api.kube.credentials import NoCredentials, explain_tls_error, load_credentials
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Json, RelayContact, digest
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator import disk_cache
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.launch.api_connections import connections_for

TIMEOUT = 10.0
_LONGEST_IDLE = 60.0
"""A load balancer may drop an idle connection in silence, and using that would cost a whole timeout."""


class Client:
    """Never repeats a request: it raises `ApiError`, or `LaunchError` where waiting cannot help."""

    def __init__(self, kubeconfig: str | None, context: str | None, strict_tls: bool) -> None:
        self._source = kubeconfig, context, strict_tls
        self._used_at = time.monotonic()
        self._load()

    @property
    def namespace(self) -> str:
        return self._credentials.namespace

    def last_relay(self, namespace: str) -> RelayContact | None:
        """From this machine's last launch. With it the next can dial before it has a status."""
        kept = disk_cache.recall(self._relay_key(namespace))
        return RelayContact.model_validate_json(kept[0]) if kept else None

    def keep_relay(self, namespace: str, contact: RelayContact) -> None:
        disk_cache.keep(self._relay_key(namespace), contact.model_dump_json().encode())

    def request(self, method: str, path: str, body: Json | None = None, *, timeout: float = TIMEOUT) -> Json:
        if time.monotonic() - self._used_at > _LONGEST_IDLE:
            self._pool.clear()
        self._used_at = time.monotonic()
        headers = {
            **self._credentials.headers(),
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": f"jvmpods-coordinator/{__version__}",
        }
        try:
            response = self._pool.send(
                method, path, None if body is None else json.dumps(body), headers, timeout
            )
        except ssl.SSLCertVerificationError as error:
            message = explain_tls_error(error, self._credentials.tls, "the kwarg strict_tls: false")
            raise LaunchError(Reason.INVALID_CONFIG, message) from None
        except OSError as error:
            raise ApiError(0, f"no reply from the API server ({error})") from None
        if response.status == 401:
            # The kubeconfig may have been rewritten with a new token or certificate.
            self._load()
        if response.status >= 300:
            raise ApiError.from_reply(response.status, response.body, response.retry_after)
        try:
            reply: Json = json.loads(response.body)
        except ValueError:
            raise ApiError(0, f"the reply of {self._credentials.server} is not JSON") from None
        return reply

    def _relay_key(self, namespace: str) -> str:
        return f"relay-{digest(self._credentials.server, namespace)}"

    def _load(self) -> None:
        kubeconfig, context, strict_tls = self._source
        try:
            self._credentials = load_credentials(kubeconfig, context, strict_tls=strict_tls)
            self._pool = connections_for(self._credentials)
        except (NoCredentials, ValueError) as error:
            hint = "Mount the worker's service account token, or set `kubeconfig`."
            raise LaunchError(Reason.INVALID_CONFIG, f"{str(error).rstrip('.')}. {hint}") from None


def client_for(kwargs: Kwargs) -> Client:
    return _client(os.getpid(), kwargs.kubeconfig, kwargs.kube_context, kwargs.strict_tls)


@lru_cache(maxsize=16)
def _client(pid: int, kubeconfig: str | None, context: str | None, strict_tls: bool) -> Client:
    """By process, since a forked child must not share its parent's connections."""
    return Client(kubeconfig, context, strict_tls)
