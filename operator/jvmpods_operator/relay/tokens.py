"""Verifies service-account tokens against the cluster's published keys, which needs no cluster-wide right."""

from __future__ import annotations

import asyncio
import math
import time
from typing import NamedTuple

import jwt

from jvmpods_link.contract import TOKEN_AUDIENCE
from jvmpods_operator.api import Api

_FETCH_INTERVAL = 2.0
"""At least this long between fetches, however many unknown key ids arrive."""
_KEY_LIFETIME = 600.0
_CLOCK_SKEW = 30


class BadToken(Exception):
    pass


class PodIdentity(NamedTuple):
    namespace: str
    name: str
    uid: str


class TokenVerifier:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, token: str) -> PodIdentity:
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if key_id not in self._keys:
                await self.fetch_keys(_FETCH_INTERVAL)
            if (key := self._keys.get(key_id)) is None:
                raise BadToken("it is not signed by a key of this cluster")
            # The algorithm is the key's, never the one that the token names.
            claims = jwt.decode(
                token,
                key,
                algorithms=[key.algorithm_name],
                audience=TOKEN_AUDIENCE,
                leeway=_CLOCK_SKEW,
                options={"require": ["exp", "aud"]},
            )["kubernetes.io"]
            return PodIdentity(claims["namespace"], claims["pod"]["name"], claims["pod"]["uid"])
        except jwt.PyJWTError as error:
            raise BadToken(str(error)) from None
        except (KeyError, TypeError):
            raise BadToken("it is not bound to a pod") from None

    async def fetch_keys(self, unless_newer_than: float = _KEY_LIFETIME) -> None:
        """Also called from time to time, so that a retired key stops being accepted."""
        async with self._fetching:
            if time.monotonic() - self._fetched_at >= unless_newer_than:
                self._fetched_at = time.monotonic()
                published = await self._api.request("GET", "/openid/v1/jwks")
                self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_dict(published).keys}
