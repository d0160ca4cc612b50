"""`jvmpods dump` against the relay's routes, with doubles for the cache and the sidecar's link."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import click
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from jvmpods_api import names
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.cli.dump import _fetch
from jvmpods_link.protocol.constants import Role
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_operator.objects import SidecarReport
from jvmpods_operator.relay.certificates import CertificateAuthority
from jvmpods_operator.relay.routes import Routes


def relay(**report):
    task = SimpleNamespace(annotations={names.dump_annotation("secret"): ""})
    sidecar = SimpleNamespace(closed=True, notify=lambda topic, request: None)
    links = SimpleNamespace(sidecar=lambda task: (sidecar, SidecarReport(**report)))
    return Routes(SimpleNamespace(tasks={"uid": task}), links, None, None).application()


def fetch(application, secret="secret"):
    async def run():
        authority, server = CertificateAuthority.create(now := datetime.now(UTC)), Server(application)
        await server.start_server(ssl=authority.server_context("relay", now))
        url = f"wss://127.0.0.1:{server.port}"
        address = RelayAddress(url, Role.LAUNCHER, lambda: authority.public_pem, lambda: secret, "a/b/uid")
        try:
            await asyncio.to_thread(_fetch, address, "a/pod")
        finally:
            await server.close()

    asyncio.run(run())


def test_an_operator_without_the_route_is_version_skew():
    with pytest.raises(LaunchError, match="VersionSkew: The operator is too old"):
        fetch(web.Application())


def test_a_task_that_ends_meanwhile_is_not_waited_for():
    with pytest.raises(click.ClickException, match="it ended"):
        fetch(relay(stage="ready"))


def test_a_secret_without_its_annotation_is_refused(monkeypatch):
    monkeypatch.setitem(_fetch.__globals__, "_RETRY_TIMEOUT", 0)
    with pytest.raises(click.ClickException, match="401"):
        fetch(relay(stage="ready"), "another")
