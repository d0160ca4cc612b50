"""Who may connect: a worker by its task's secret, a sidecar by its pod's token."""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Collection, Mapping
from typing import TypeVar
from weakref import WeakKeyDictionary

from jvmpods_api import __version__, names
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.resources import Resource
from jvmpods_link.protocol.constants import ROLE_HEADER, TASK_HEADER, VERSION_HEADER, Role
from jvmpods_link.protocol.messages import OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION
from jvmpods_operator.kube.cache import Cache, Index
from jvmpods_operator.kube.client import Api
from jvmpods_operator.objects import Pod, Task
from jvmpods_operator.relay.tokens import BadToken, CannotVerify, PodIdentity, RateLimit, TokenVerifier

V = TypeVar("V", Pod, Task)

_TASK_REFERENCE = re.compile(r"([a-z0-9-]{1,63})/([a-z0-9][a-z0-9.-]{0,252})/([0-9a-f-]{36})")
_LOOKUPS_PER_SECOND = 20
"""Anyone who can reach the relay can cause a lookup, so their rate is capped."""


class Denied(Exception):
    def __init__(self, status: int, cause: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.cause = cause


class Authenticator:
    def __init__(self, cache: Cache, api: Api, tokens: TokenVerifier, namespaces: Collection[str]) -> None:
        self._cache = cache
        self._api = api
        self._tokens = tokens
        self._namespaces = namespaces
        self._lookups = RateLimit(_LOOKUPS_PER_SECOND)
        self._verified: WeakKeyDictionary[object, dict[str, PodIdentity]] = WeakKeyDictionary()

    async def identify(
        self, headers: Mapping[str, str], connection: object | None = None
    ) -> tuple[Role, Task | Pod]:
        """A token is verified once for a `connection`. That its pod still exists is checked each time."""
        scheme, _, credential = headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or not credential.isascii() or headers.get(ROLE_HEADER) not in list(Role):
            raise Denied(401, "credential", "a role and a bearer credential are needed")
        versions = range(OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION + 1)
        if headers.get(VERSION_HEADER) not in [str(version) for version in versions]:
            raise Denied(426, "version", f"operator {__version__} speaks only the protocols {list(versions)}")
        role = Role(headers[ROLE_HEADER])
        try:
            if role is Role.SIDECAR:
                return role, await self._sidecar(credential, connection)
            return role, await self._worker(headers.get(TASK_HEADER, ""), credential)
        except ApiError as error:
            raise Denied(503, "unavailable", "the operator cannot reach the Kubernetes API") from error

    async def _worker(self, reference: str, secret: str) -> Task:
        if not (match := _TASK_REFERENCE.fullmatch(reference)):
            raise Denied(401, "credential", f"{TASK_HEADER} must be namespace/name/uid")
        task = await self._find(self._cache.tasks, Resource.TASKS, match[1], match[2], match[3])
        # Invariant `joining needs the same proof`: each holder of a durable task comes through here.
        if not hmac.compare_digest(
            hashlib.sha256(secret.encode()).hexdigest().encode(), task.secret_hash.encode()
        ):
            raise Denied(401, "credential", "that is not this JvmTask's secret")
        return task

    async def _sidecar(self, token: str, connection: object | None) -> Pod:
        verified = {} if connection is None else self._verified.setdefault(connection, {})
        try:
            identity = verified.get(token) or await self._tokens.verify(token)
        except BadToken as error:
            raise Denied(401, "credential", f"the token is not valid: {error}") from None
        except CannotVerify as error:
            raise Denied(503, "unavailable", f"the token cannot be checked: {error}") from None
        verified.clear()
        verified[token] = identity
        return await self._find(self._cache.pods, Resource.PODS, *identity)

    async def _find(self, index: Index[V], resource: Resource, namespace: str, name: str, uid: str) -> V:
        """Being told that it is gone makes an end give up, so that answer rests on a live read."""
        if index.last_seen(uid) is None and namespace in self._namespaces:
            if not self._lookups.allows():
                raise Denied(503, "unavailable", "the operator has not seen that object yet")
            body = await self._api.get(resource, namespace, name)
            if body and (
                resource is Resource.TASKS or names.ROLE_LABEL in body["metadata"].get("labels", {})
            ):
                index.put(body)
        if (item := index.get(uid)) is None:
            raise Denied(410, "gone", f"{namespace}/{name} has gone, or is not this operator's")
        return item
