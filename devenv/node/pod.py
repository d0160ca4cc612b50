"""One pod's life, from its binding to this node until its object has gone."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import shutil
import signal
import time

from devenv.cluster.api import ApiError, Object
from devenv.node.client import now
from devenv.node.container import Container
from devenv.node.events import Events
from devenv.node.sandbox import Mount, send
from devenv.node.status import pod_status
from devenv.node.surroundings import Surroundings
from devenv.node.tasks import spawn, wait_or_time_out
from devenv.node.users import DEFAULT_PASSWD
from devenv.node.volumes import Volumes

# A kubelet finds out about containers by polling, so its status is 0.5 to 0.9 s behind them.
_STATUS_DELAY = 0.6
# A kubelet grants this much even to a forced deletion.
_SHORTEST_GRACE = 2
_VOLUME_CHECK_SECONDS = 10
_FINAL = ("Succeeded", "Failed")


class Pod:
    def __init__(self, node: Surroundings, manifest: Object) -> None:
        metadata = manifest["metadata"]
        self.node = node
        self.manifest = manifest
        self.name: str = metadata["name"]
        self.namespace: str = metadata["namespace"]
        self.uid: str = metadata["uid"]
        self.description = f"{self.name}_{self.namespace}({self.uid})"
        self.hostname = self.spec.get("hostname") or self.name[:63].rstrip("-.")
        self.ip = node.services.new_address()
        self.folder = node.folder / "pods" / self.uid
        self.logs = node.logs / "pods" / self.namespace / self.name
        self.start_time = manifest["status"].get("startTime") or now()
        self.events = Events(node.client, manifest)
        self.volumes = Volumes(node.client, self.folder / "volumes", lambda: self.manifest, self.ip)
        self.containers = {
            spec["name"]: Container(self, spec, init=field == "initContainers")
            for field in ("initContainers", "containers")
            for spec in self.spec.get(field, [])
        }
        self.mounted = False
        self.ended = False
        self.failure: Object = {}
        self.reachable = asyncio.Event()
        """Clear while the pod is lost."""
        self.reachable.set()
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._born = time.monotonic()
        self._grace: float | None = None
        self._reason_after = 0.0
        self._deadline: asyncio.TimerHandle | None = None
        self._deleted = asyncio.Event()
        self._status_is_stale = asyncio.Event()
        self._volumes_are_stale = asyncio.Event()
        self._reported = ""
        self._reporting = asyncio.Lock()
        spawn(self._live())

    @property
    def spec(self) -> Object:
        return self.manifest["spec"]

    @property
    def serving(self) -> bool:
        serving = [each for each in self.containers.values() if each.sidecar or not each.init]
        return not self._deleted.is_set() and all(each.ready for each in serving)

    def changed(self, manifest: Object) -> None:
        before, self.manifest = self.manifest["metadata"], manifest
        metadata = manifest["metadata"]
        if not self.reachable.is_set():
            return
        if any(before.get(key) != metadata.get(key) for key in ("labels", "annotations")):
            self._volumes_are_stale.set()
        if "deletionTimestamp" in metadata:
            self._deleted.set()
            self._stop(max(metadata["deletionGracePeriodSeconds"], _SHORTEST_GRACE))
        seconds = self.spec.get("activeDeadlineSeconds")
        if seconds and manifest["status"]["phase"] not in _FINAL:
            if self._deadline:
                self._deadline.cancel()
            left = self._born + seconds - time.monotonic()
            self._deadline = asyncio.get_running_loop().call_later(left, self._exceed_deadline)

    def gone(self) -> None:
        self._deleted.set()
        self._stop(_SHORTEST_GRACE if self.reachable.is_set() else 0)
        self.reachable.set()

    def source_changed(self, name: str) -> None:
        if name in self.volumes.sources:
            self._volumes_are_stale.set()

    def status_changed(self) -> None:
        self._status_is_stale.set()

    def evict(self, grace: float, reason_after: float) -> None:
        self._reason_after = reason_after
        message = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 51200Ki. "
        self._fail("Evicted", message, grace)

    def lose(self) -> None:
        self.reachable.clear()
        self._signal_all(signal.SIGSTOP)

    def recover(self) -> None:
        if not self.reachable.is_set():
            self._signal_all(signal.SIGCONT)
            self.reachable.set()
            self.changed(self.manifest)

    def etc_mounts(self) -> list[Mount]:
        return [Mount(path, f"/etc/{path.name}", read_only=True) for path in (self.folder / "etc").iterdir()]

    async def _live(self) -> None:
        reporter = spawn(self._keep_reporting())
        if self.manifest["status"]["phase"] not in _FINAL:
            try:
                await self._run()
            except Exception as error:  # Our own fault: show it where the test is looking.
                logging.exception("Cannot run %s", self.description)
                self._fail("ProcessNodeError", repr(error), 0)
            await asyncio.sleep(self._reason_after)
            for container in self.containers.values():
                container.finish()
            self.ended = True
        self.node.services.forget_hosts_file(self.folder / "etc" / "hosts")
        await self._deleted.wait()
        if self.ended:
            await asyncio.sleep(_STATUS_DELAY)
            await self._report()
        reporter.cancel()
        await self.reachable.wait()
        with contextlib.suppress(ApiError):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
            await self.node.client.request("DELETE", self._path, options)
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)

    async def _run(self) -> None:
        status = self.manifest["status"]
        earlier = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        for each in earlier:
            self.containers[each["name"]].resume_from(each)
        if not earlier:
            shutil.rmtree(self.logs, ignore_errors=True)  # Those of an earlier pod of this name.
            spawn(self._report())
        self.logs.mkdir(parents=True, exist_ok=True)
        self._write_etc()
        self.changed(self.manifest)
        while self._grace is None and not await self._sync_volumes():
            await wait_or_time_out(self._volumes_are_stale, 2)
        if self._grace is not None:
            return
        self.mounted = True
        refresher = spawn(self._keep_volumes_fresh())
        try:
            await self._run_containers()
        finally:
            refresher.cancel()

    async def _run_containers(self) -> None:
        everyone = self.containers.values()
        async with asyncio.TaskGroup() as sidecars:
            for container in (each for each in everyone if each.init):
                if container.sidecar:
                    started = spawn(container.started.wait())
                    running = sidecars.create_task(container.run())
                    await asyncio.wait([started, running], return_when=asyncio.FIRST_COMPLETED)
                    started.cancel()
                else:
                    await container.run()
                    if not container.succeeded:
                        break
            else:
                await asyncio.gather(*(each.run() for each in everyone if not each.init))
            for container in everyone:
                container.stop(self.spec["terminationGracePeriodSeconds"])

    def _write_etc(self) -> None:
        etc = self.folder / "etc"
        etc.mkdir(parents=True, exist_ok=True)
        (etc / "nsswitch.conf").write_text("hosts: files\n")  # No name is ever looked up outside.
        (etc / "passwd").write_text(DEFAULT_PASSWD)
        (etc / "group").write_text("root:x:0:\n")
        aliases = [f"{each['ip']} {' '.join(each['hostnames'])}" for each in self.spec.get("hostAliases", [])]
        own_lines = [f"{self.ip} {self.hostname}", *aliases]
        self.node.services.keep_hosts_file(etc / "hosts", self.namespace, own_lines)

    async def _sync_volumes(self) -> bool:
        self._volumes_are_stale.clear()
        faults = await self.volumes.sync()
        for fault in faults:
            self.events.record("FailedMount", fault)
        return not faults

    async def _keep_volumes_fresh(self) -> None:
        while True:
            stale = await wait_or_time_out(self._volumes_are_stale, _VOLUME_CHECK_SECONDS)
            if stale or self.volumes.tokens_are_due():
                await self.reachable.wait()
                await self._sync_volumes()

    async def _keep_reporting(self) -> None:
        while True:
            await self._status_is_stale.wait()
            await asyncio.sleep(_STATUS_DELAY)
            self._status_is_stale.clear()
            await self._report()

    async def _report(self) -> None:
        async with self._reporting:
            await self.reachable.wait()
            snapshot = json.dumps(pod_status(self))
            if snapshot == self._reported:
                return
            patch = {"metadata": {"uid": self.uid}, "status": json.loads(snapshot)}
            try:
                await self.node.client.request("PATCH", f"{self._path}/status", patch)
                self._reported = snapshot
            except ApiError as error:
                if error.status != 404:
                    logging.warning("The status of %s was refused: %s", self.description, error)

    def _exceed_deadline(self) -> None:
        message = "Pod was active on the node longer than the specified deadline"
        self._fail("DeadlineExceeded", message, self.spec["terminationGracePeriodSeconds"])

    def _fail(self, reason: str, message: str, grace: float) -> None:
        if not self.ended and not self.failure:
            self.failure = {"reason": reason, "message": message}
            self.events.record(reason, message)
            self._stop(grace)

    def _stop(self, grace: float) -> None:
        if self._grace is not None and grace >= self._grace:
            return
        self._grace = grace
        self._volumes_are_stale.set()  # Ends a wait for volumes.
        initialized = all(each.started.is_set() for each in self.containers.values() if each.sidecar)
        for container in self.containers.values():
            if container.sidecar and initialized:  # It goes after the others, within the same grace.
                asyncio.get_running_loop().call_later(grace, container.stop, 0)
            else:
                container.stop(grace)

    def _signal_all(self, number: int) -> None:
        for container in self.containers.values():
            for pid in container.pids():
                send(pid, number)
