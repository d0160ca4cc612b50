from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

from tests.support.vm import VmCluster, start_vm_cluster


@pytest.fixture(scope="session")
def cluster() -> Iterator[VmCluster]:
    if os.environ.get("JVMPODS_CLUSTER") != "vm":
        pytest.skip("These tests need a real kubelet in QEMU: run `make test-vm`")
    with start_vm_cluster() as started:
        yield started
