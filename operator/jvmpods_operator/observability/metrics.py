"""Prometheus metrics. No label names a task, a pod or a pool, so the number of series is bounded."""

from __future__ import annotations

from prometheus_client import Counter, Gauge, Histogram, Info

from jvmpods_api import __version__
from jvmpods_api.models import Purpose, Start
from jvmpods_api.reasons import Reason, RetryClass
from jvmpods_link.protocol.constants import Role

Info("jvmpods_build", "The operator's version").info({"version": __version__})

LEADER = Gauge("jvmpods_leader", "1 on the replica that holds the Lease")
LAUNCHES = Counter("jvmpods_launches", "JvmTasks that have ended", ["purpose", "outcome", "reason"])
START_SECONDS = Histogram(
    "jvmpods_start_seconds",
    "From first seeing a JvmTask until its JVM is ready",
    ["start"],
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300),
)
TASKS = Gauge("jvmpods_tasks", "JvmTasks that exist", ["phase"])
DETACHED_TASKS = Gauge("jvmpods_detached_tasks", "Durable tasks that no worker holds")
POOL_PODS = Gauge("jvmpods_pool_pods", "Pods of all pools: desired, ready and busy", ["state"])
RELAY_LINKS = Gauge("jvmpods_relay_links", "Open connections to the relay", ["role"])
RELAY_BYTES = Counter("jvmpods_relay_bytes", "Bytes forwarded, by the end that sent them", ["role"])
RELAY_RECONNECTS = Counter("jvmpods_relay_reconnects", "Connections by an end seen before", ["role"])
RELAY_REFUSALS = Counter("jvmpods_relay_refusals", "Connections refused or cut off", ["cause"])
JAR_CACHE_BYTES = Gauge("jvmpods_jar_cache_bytes", "Size of the cache of sent JARs")
JAR_UPLOAD_BYTES = Counter("jvmpods_jar_upload_bytes", "Bytes of JARs that workers have sent")
CLASS_ARCHIVES = Counter("jvmpods_class_archives", "Class-data archives made and served", ["event"])
API_REQUESTS = Counter("jvmpods_api_requests", "Requests to Kubernetes, but for watches", ["method", "code"])


def start_series() -> None:
    """Prometheus's `rate` misses the first event of a series that was not there at 0."""
    for start in Start:
        START_SECONDS.labels(start.lower())
    for purpose in (Purpose.TASK, Purpose.PARSE):
        LAUNCHES.labels(purpose.lower(), "succeeded", Reason.COMPLETED)
        for reason in Reason:
            if reason.retry_class in (RetryClass.RETRY, RetryClass.FATAL):
                LAUNCHES.labels(purpose.lower(), "failed", reason)
    for role in Role:
        for metric in (RELAY_LINKS, RELAY_BYTES, RELAY_RECONNECTS):
            metric.labels(role)
    for event in ("made", "served"):
        CLASS_ARCHIVES.labels(event)
    for cause in ("backlog", "credential", "frame", "gone", "handshake", "jar", "unavailable", "version"):
        RELAY_REFUSALS.labels(cause)
