"""A double of the API server and its garbage collector, for JvmTasks, JvmPools and Pods.

It has versions, preconditions, merge patches, graceful deletion and owners. It validates nothing.
"""

from __future__ import annotations

import asyncio
import itertools
import random
import uuid
from collections.abc import Callable
from typing import Any

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Json
from jvmpods_operator.kube.client import Api
from tests.simulation.clock import timestamp

Key = tuple[str, str, str]
"""Plural, namespace and name."""


def patched(base: Any, changes: Any) -> Any:
    """A JSON merge patch. It changes nothing in place, so versions can share their parts."""
    if not isinstance(changes, dict):
        return changes
    base = base if isinstance(base, dict) else {}
    merged = base | {key: patched(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


class ApiServer:
    def __init__(self) -> None:
        self.objects: dict[Key, Json] = {}
        self.watchers: list[Callable[[Key, Json, bool], None]] = []
        """Called with each version, and whether the object has gone."""
        self._versions = itertools.count(1)

    def keys(self, plural: str) -> list[Key]:
        return [key for key in self.objects if key[0] == plural]

    def create(self, key: Key, body: Json) -> Json:
        if key in self.objects:
            raise ApiError(409, "already exists", "AlreadyExists")
        uid = str(uuid.UUID(int=next(self._versions)))
        own = {"uid": uid, "namespace": key[1], "name": key[2], "generation": 1}
        return self._save(key, patched(body, {"metadata": {**own, "creationTimestamp": timestamp()}}))

    def get(self, key: Key, preconditions: Json | None = None) -> Json:
        if key not in self.objects:
            raise ApiError(404, "not found")
        metadata = self.objects[key]["metadata"]
        for field in ("uid", "resourceVersion"):
            if (preconditions or {}).get(field, metadata[field]) != metadata[field]:
                raise ApiError(409, "the object has been modified")
        return self.objects[key]

    def patch(self, key: Key, changes: Json) -> Json:
        old = self.get(key, changes.get("metadata"))
        generation = old["metadata"]["generation"] + ("spec" in changes)
        return self._save(key, patched(patched(old, changes), {"metadata": {"generation": generation}}))

    def delete(self, key: Key, preconditions: Json | None = None, *, force: bool = False) -> Json:
        body = self.get(key, preconditions)
        running = key[0] == "pods" and body.get("status", {}).get("phase") == "Running"
        grace = body["spec"].get("terminationGracePeriodSeconds", 30) if running and not force else 0
        marks = {"deletionTimestamp": timestamp(grace), "deletionGracePeriodSeconds": grace}
        if grace and "deletionTimestamp" in body["metadata"]:
            return body
        body = self._save(key, patched(body, {"metadata": marks}), gone=not grace)
        if not grace:
            asyncio.get_running_loop().call_later(0.2, self._collect_garbage)
        return body

    def _collect_garbage(self) -> None:
        uids = {body["metadata"]["uid"] for body in self.objects.values()}
        for key in self.keys("pods"):
            if any(o["uid"] not in uids for o in self.objects[key]["metadata"].get("ownerReferences", [])):
                self.delete(key)

    def _save(self, key: Key, body: Json, gone: bool = False) -> Json:
        body = patched(body, {"metadata": {"resourceVersion": str(next(self._versions))}})
        if gone:
            del self.objects[key]
        else:
            self.objects[key] = body
        for watcher in list(self.watchers):
            asyncio.get_running_loop().call_soon(watcher, key, body, gone)
        return body


class FlakyApi(Api):
    """The operator's real client, down to the request, which is delayed and may be lost either way."""

    def __init__(self, server: ApiServer, rng: random.Random, loss: float) -> None:
        self.closed = False
        self._server = server
        self._rng = rng
        self._loss = loss

    async def request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        namespace, plural, *rest = path.partition("/namespaces/")[2].split("/")
        body = body or {}
        key = plural, namespace, rest[0] if rest else body["metadata"]["name"]
        await self._travel()
        try:
            if method == "GET":
                return self._server.get(key)
            if method == "POST":
                return self._server.create(key, body)
            if method == "PATCH":
                return self._server.patch(key, body)
            return self._server.delete(key, body["preconditions"])
        finally:
            await self._travel()

    async def _travel(self) -> None:
        await asyncio.sleep(self._rng.choice([0.002, 0.01, 0.05, 0.3]) * self._rng.random())
        if self.closed or self._rng.random() < self._loss:
            raise ApiError(0, "no reply from the API server")
