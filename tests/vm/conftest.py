from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from devenv import waiting
from devenv.airflow.supervised import Supervised, Task
from devenv.release import Release, temporary_release
from devenv.site import Site
from devenv.vm import VmCluster, start_vm_cluster

PATIENT = {"task_startup_timeout": 600, "launch_timeout": 1200}
# The one emulated CPU is shared out by requests, and a booting JVM must not starve the relay.
_VALUES = {
    "resources": {"requests": {"cpu": "500m", "ephemeral-storage": "64Mi"}},
    "policy": {"secrets": ["allowed-*"]},
    "workerGraceSeconds": 120,
}


class PatientSite(Site):
    def kwargs(self, **extra: Any) -> dict[str, Any]:
        return super().kwargs(**{**PATIENT, "resources": {"requests": {"cpu": "25m"}}, **extra})

    def start(self, script: Any = (), **options: Any) -> Task:
        return super().start(script, token_lifetime=3600, **options)


@pytest.fixture(scope="session")
def cluster() -> Iterator[VmCluster]:
    if os.environ.get("JVMPODS_CLUSTER") != "vm":
        pytest.skip("These tests need a real kubelet in QEMU: run `make test-vm`")
    with start_vm_cluster() as started, pytest.MonkeyPatch.context() as patch:
        patch.setattr(waiting, "SLOWNESS", 5)
        yield started


@pytest.fixture(scope="module")
def release(cluster: VmCluster, request: pytest.FixtureRequest) -> Iterator[Release]:
    """With the chart values in the module's `VALUES`."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    with temporary_release(
        cluster, _VALUES | getattr(request.module, "VALUES", {}), labels=labels
    ) as installed:
        yield installed


@pytest.fixture
def site(release: Release, supervised: Supervised, probe_bundle: Path) -> Site:
    return PatientSite(release, supervised, probe_bundle)
