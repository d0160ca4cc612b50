"""Debian's `docker-registry` on loopback, from which the process node pulls.

with Registry(folder) as registry:
    image = registry.push("orders:1.4", {"/app/run": script}, entrypoint=["/app/run"])
    cluster.create(registry.pull_secret("allowed-registry"), namespace)
    site.airflow.api.connections["registry"] = registry.connection
"""

from __future__ import annotations

import base64
import gzip
import json
import socket
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import requests

from devenv import oci
from devenv.processes import Process, free_port
from devenv.tools import TOOLS
from devenv.waiting import wait_for

USER, PASSWORD = "builder", "s3cret:pass/word"
_BCRYPT_OF_PASSWORD = "$2b$04$4iw0.JhxyGF7ejMAff9qzOksnp06E87O3WMMfAO.qS8waMwn2jYKS"

MediaTypes = Mapping[str, str]
OCI: MediaTypes = {
    "index": "application/vnd.oci.image.index.v1+json",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
}
DOCKER: MediaTypes = {
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}


class Registry:
    """`settings` are sections of its configuration, such as `auth`. Without `login` it is open to all."""

    def __init__(self, folder: Path, *, login: bool = True, **settings: Any) -> None:
        if not (TOOLS / "docker-registry").exists():
            raise unittest.SkipTest("`make setup` found no docker-registry for this machine")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = folder / "registry.log"
        self.session = requests.Session()
        self.session.auth, self.session.trust_env = (USER, PASSWORD), False
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "htpasswd").write_text(f"{USER}:{_BCRYPT_OF_PASSWORD}\n")
        auth = {"auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}} if login else {}
        storage = {"filesystem": {"rootdirectory": str(folder / "storage")}}
        config = {"version": "0.1", "log": {"level": "error"}, "storage": storage, **auth, **settings}
        config["http"] = {"addr": self.address, **settings.get("http", {})}
        self._config = folder / f"{self.port}.yaml"
        self._config.write_text(json.dumps(config))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._process = Process([TOOLS / "docker-registry", "serve", self._config], log=self.log)
        wait_for(lambda: self._process.check_running() or self._listens(), "the registry")

    def stop(self) -> None:
        self._process.kill()

    @property
    def connection(self) -> dict[str, Any]:
        """The fields of an Airflow connection."""
        return {"conn_type": "docker", "host": self.address, "login": USER, "password": PASSWORD}

    @property
    def docker_config(self) -> str:
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        return json.dumps({"auths": {self.address: {"auth": login}}})

    def pull_secret(self, name: str) -> dict[str, Any]:
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": self.docker_config},
        }

    def push(self, name: str, files: oci.Files | None = None, **settings: Any) -> str:
        """Build an image as `oci.build` does, push it as `repository:tag`, and return its whole name."""
        image = oci.build(files, **settings)
        self.push_layers(name, image.config, [_packed(image)])
        return f"{self.address}/{name}"

    def push_index(self, name: str, images: Sequence[oci.Image], types: MediaTypes = OCI) -> str:
        """As `push`, with an image for each platform."""
        manifests = [
            self.push_layers(name, image.config, [_packed(image)], types)
            | {"platform": {key: image.config[key] for key in ("os", "architecture")}}
            for image in images
        ]
        self._push_manifest(name, types["index"], {"manifests": manifests})
        return f"{self.address}/{name}"

    def push_layers(
        self, name: str, config: Mapping[str, Any], layers: Sequence[bytes], types: MediaTypes = OCI
    ) -> dict[str, Any]:
        """Return the manifest's descriptor."""
        parts = {
            "config": self._push_blob(name, types["config"], json.dumps(config).encode()),
            "layers": [self._push_blob(name, types["layer"], layer) for layer in layers],
        }
        return self._push_manifest(name, types["manifest"], parts)

    def digest(self, name: str) -> str:
        """What the registry itself says that `repository:tag` is."""
        accepted = ",".join(types[kind] for types in (OCI, DOCKER) for kind in ("index", "manifest"))
        answer = self._request("HEAD", self._manifest_url(name), headers={"Accept": accepted})
        return answer.headers["Docker-Content-Digest"]

    def _push_blob(self, name: str, media_type: str, content: bytes) -> dict[str, Any]:
        begun = self._request("POST", f"http://{self.address}/v2/{name.partition(':')[0]}/blobs/uploads/")
        self._request("PUT", begun.headers["Location"], params={"digest": oci.digest(content)}, data=content)
        return _descriptor(media_type, content)

    def _push_manifest(self, name: str, media_type: str, parts: Mapping[str, Any]) -> dict[str, Any]:
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, **parts}).encode()
        self._request("PUT", self._manifest_url(name), headers={"Content-Type": media_type}, data=content)
        return _descriptor(media_type, content)

    def _manifest_url(self, name: str) -> str:
        repository, _, tag = name.partition(":")
        return f"http://{self.address}/v2/{repository}/manifests/{tag or 'latest'}"

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        answer = self.session.request(method, url, timeout=120, **options)
        if not answer.ok:
            raise RuntimeError(f"{method} {url}: {answer.status_code} {answer.text}")
        return answer

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def _packed(image: oci.Image) -> bytes:
    return gzip.compress(image.layer, compresslevel=1, mtime=0)


def _descriptor(media_type: str, content: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": oci.digest(content), "size": len(content)}
