"""How long a standby takes to hold the Lease after the leader has died."""

from __future__ import annotations

import time

from tests.support.cluster import Cluster
from tests.support.faults import operator
from tests.support.release import install


def measure(cluster: Cluster) -> float:
    namespace = cluster.create_namespace()
    try:
        release = install(cluster, namespace, {"replicas": 2})
        leader, began = release.leader(), time.monotonic()
        operator.kill(release, leader)
        # Its container would otherwise come back, and take its own Lease up again.
        cluster.delete("Pod", leader, namespace, grace=0)
        operator.wait_until_serving(release)
        return round(time.monotonic() - began, 1)
    finally:
        cluster.delete_namespace(namespace)
