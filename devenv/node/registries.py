"""Pulls from a registry at 127.0.0.1, with a pod's imagePullSecrets. No other registry is ever asked."""

from __future__ import annotations

import asyncio
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import aiohttp

from devenv import oci
from devenv.cluster.api import Object
from devenv.node.environment import read_data
from devenv.node.images import Image
from devenv.node.layers import unpack
from devenv.node.pulls import chosen_error, pull_error, split
from devenv.node.surroundings import Surroundings

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


async def pull(node: Surroundings, pod: Object, name: str) -> Image:
    host, repository, version = split(name)
    if not host.startswith("127.0.0.1:"):
        raise chosen_error(name)
    login = await _login(node, pod, host)
    headers = {"Accept": ", ".join(_MANIFESTS)} | ({"Authorization": f"Basic {login}"} if login else {})
    try:
        async with aiohttp.ClientSession(
            f"http://{host}/v2/{repository}/", headers=headers, raise_for_status=True
        ) as session:
            return await _download(node, session, version)
    except aiohttp.ClientResponseError as error:
        answers = {404: "absent"} | ({} if login else {401: "no login"})
        raise pull_error(name, answers.get(error.status, f"{error.status} {error.message}")) from None
    except aiohttp.ClientError:
        raise pull_error(name, "refused") from None


async def _download(node: Surroundings, session: aiohttp.ClientSession, version: str) -> Image:
    async def get(path: str) -> bytes:
        async with session.get(path) as response:
            return await response.read()

    top = await get(f"manifests/{version}")
    manifest = json.loads(top)
    if "manifests" in manifest:
        platforms = {each["platform"]["architecture"]: each["digest"] for each in manifest["manifests"]}
        manifest = json.loads(await get(f"manifests/{platforms[oci.ARCHITECTURE]}"))
    config = json.loads(await get(f"blobs/{manifest['config']['digest']}"))
    with tempfile.TemporaryDirectory(dir=node.folder) as folder:
        layers = [Path(folder, each["digest"]) for each in manifest["layers"]]
        for layer in layers:
            layer.write_bytes(await get(f"blobs/{layer.name}"))
        image = await asyncio.to_thread(unpack, node, config, layers)
    return replace(image, pulled_digest=oci.digest(top))


async def _login(node: Surroundings, pod: Object, host: str) -> str | None:
    """A kubelet passes over a Secret that is absent."""
    namespace = pod["metadata"]["namespace"]
    for secret in pod["spec"].get("imagePullSecrets", []):
        data = await read_data(node.client, namespace, "secret", secret["name"], optional=True)
        if entry := json.loads(data.get(".dockerconfigjson", "{}")).get("auths", {}).get(host):
            return entry["auth"]
    return None
