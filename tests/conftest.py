from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from devenv import probe
from devenv.airflow.supervised import Supervised
from devenv.cluster import Cluster, choice, start_cluster
from devenv.registry import Registry
from devenv.release import Release, install, temporary_release
from devenv.site import PRELOAD, Site

_CLUSTER = pytest.StashKey[Cluster]()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Parallel runs share the one cluster that pytest-xdist's controller starts."""
    stash = node.config.stash
    if _CLUSTER not in stash:
        stack = contextlib.ExitStack()
        node.config.add_cleanup(stack.close)
        stash[_CLUSTER] = stack.enter_context(start_cluster())
    node.workerinput["cluster"] = choice.describe(stash[_CLUSTER])


@pytest.fixture(scope="session")
def cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    given = getattr(request.config, "workerinput", {}).get("cluster")
    with contextlib.closing(choice.join(given)) if given else start_cluster() as started:
        yield started


@pytest.fixture
def namespace(cluster: Cluster) -> Iterator[str]:
    name = cluster.create_namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="session")
def shared_release(cluster: Cluster) -> Iterator[Release]:
    """For tests that leave the operator and the namespace's rules alone."""
    values = {"policy": {"secrets": ["allowed-*"]}, "workerGraceSeconds": 10}
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    with temporary_release(cluster, values, labels=labels) as release:
        yield release


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Supervised]:
    with Supervised(tmp_path_factory.mktemp("supervised"), preload=PRELOAD) as server:
        yield server


@pytest.fixture
def supervised(fork_server: Supervised) -> Iterator[Supervised]:
    yield fork_server
    fork_server.close_workers()


@pytest.fixture(scope="session")
def probe_bundle(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return probe.write_jar(tmp_path_factory.mktemp("bundle") / "probe.jar").parent


@pytest.fixture
def site(shared_release: Release, supervised: Supervised, probe_bundle: Path) -> Iterator[Site]:
    yield (site := Site(shared_release, supervised, probe_bundle))
    # A later test would take such a pool for its own.
    if shared_release.pools():
        site.clear()


@pytest.fixture(scope="module")
def module_values(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The chart values of `module_release`: by default, the module's `VALUES`."""
    return getattr(request.module, "VALUES", {})


@pytest.fixture(scope="module")
def module_release(cluster: Cluster, module_values: dict[str, Any]) -> Iterator[Release]:
    with temporary_release(cluster, module_values) as release:
        yield release


@pytest.fixture
def module_site(module_release: Release, supervised: Supervised, probe_bundle: Path) -> Iterator[Site]:
    site = Site(module_release, supervised, probe_bundle)
    yield site
    site.clear()


@pytest.fixture
def new_site(
    cluster: Cluster, namespace: str, supervised: Supervised, probe_bundle: Path
) -> Callable[..., Site]:
    """Install a release of the test's own, with those chart values."""
    return lambda **values: Site(install(cluster, namespace, values), supervised, probe_bundle)


@pytest.fixture(scope="module")
def registry(cluster: Cluster, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Registry]:
    """One on loopback, from which the process node pulls."""
    assert cluster.node
    cluster.require_busybox()
    with Registry(tmp_path_factory.mktemp("registry")) as started:
        yield started
