"""Kubernetes clusters to test on, behind one interface. docs/testing.md is the manual."""

from tests.support.cluster.api import ApiError
from tests.support.cluster.base import Cluster
from tests.support.cluster.choice import start_cluster

__all__ = ["ApiError", "Cluster", "start_cluster"]
