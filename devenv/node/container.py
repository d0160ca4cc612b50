"""One container's life: getting its image and configuration, running, probes, restarts and stopping."""

from __future__ import annotations

import asyncio
import secrets
import shutil
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from devenv.cluster.api import Object
from devenv.node.client import now
from devenv.node.environment import ConfigError, expand, variables
from devenv.node.images import Image
from devenv.node.probes import probe_fault
from devenv.node.pulls import PullError, name_fault
from devenv.node.registries import pull
from devenv.node.sandbox import Launch, Mount, Sandbox, send
from devenv.node.tasks import spawn, wait_or_time_out
from devenv.node.users import UnknownUser, non_root_fault, user_of

if TYPE_CHECKING:
    from devenv.node.pod import Pod

# A kubelet waits from 10 s to 5 min in these places, which would only make tests slow.
_RETRY_SECONDS = 2
_LONGEST_BACK_OFF = 10
_EAGER_PROBE_SECONDS = 0.2

_UNKNOWN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


class Container:
    def __init__(self, pod: Pod, spec: Object, *, init: bool) -> None:
        self.name: str = spec["name"]
        self.init = init
        self.sidecar = init and spec.get("restartPolicy") == "Always"
        waiting = "PodInitializing" if pod.spec.get("initContainers") else "ContainerCreating"
        self.state: Object = {"waiting": {"reason": waiting}}
        self.ready = False
        self.started = asyncio.Event()
        self.finished = False
        self.sandbox: Sandbox | None = None
        self._pod = pod
        self._spec = spec
        self._last_state: Object = {}
        self._runs = 0
        self._id: str | None = None
        self._image_id = ""
        self._stopping = asyncio.Event()
        self._oom: tuple[float, int] | None = None
        self._log = pod.logs / f"{self.name}.log"
        self._message_file = pod.folder / f"{self.name}.termination-log"

    @property
    def succeeded(self) -> bool:
        return self.finished and self.state["terminated"]["exitCode"] == 0

    def status(self) -> Object:
        return {
            "name": self.name,
            "image": self._spec["image"],
            "imageID": self._image_id,
            "containerID": self._id,
            "state": self.state,
            "lastState": self._last_state,
            "ready": self.ready,
            "started": self.started.is_set() and "running" in self.state,
            "resources": self._spec.get("resources") or {},
            "restartCount": max(self._runs - 1, 0),
        }

    def resume_from(self, status: Object) -> None:
        """Take over from an earlier run of the node, with which the container died."""
        if "waiting" not in status["state"]:
            self._runs = status["restartCount"] + 1
            self.state = {"terminated": status["state"].get("terminated", _UNKNOWN)}
            self.finished = not self._should_restart()

    async def run(self) -> None:
        """Return when the container has ended for good."""
        back_off = 0
        while not self.finished and (launch := await self._prepare()):
            began = time.monotonic()
            await self._run_once(launch)
            if not self._should_restart():
                break
            if time.monotonic() - began > _LONGEST_BACK_OFF:
                back_off = 0
            if back_off:
                name, pod = self.name, self._pod.description
                self._event("BackOff", f"Back-off restarting failed container {name} in pod {pod}")
                message = f"back-off {back_off}s restarting failed container={name} pod={pod}"
                self._wait("CrashLoopBackOff", message)
                await wait_or_time_out(self._stopping, back_off)
            back_off = min(back_off * 2 or 1, _LONGEST_BACK_OFF)
        self.finish()

    def finish(self) -> None:
        if "terminated" not in self.state:
            self.state = self._last_state or {"terminated": _UNKNOWN}
        self.finished = True
        self._pod.status_changed()

    def stop(self, grace: float) -> None:
        """Stop for good. A second call can shorten the grace."""
        first = not self._stopping.is_set()
        self._stopping.set()
        if self.sandbox and first:
            self._event("Killing", f"Stopping container {self.name}")
            self._terminate(self.sandbox, grace)
        elif self.sandbox:
            asyncio.get_running_loop().call_later(grace, self.sandbox.signal, signal.SIGKILL)

    def pids(self, process: str | None = None) -> list[int]:
        return self.sandbox.pids(process) if self.sandbox else []

    def kill(self, number: int, process: str | None = None) -> None:
        if not (pids := self.pids(process)):
            raise LookupError(f"{process or 'the command'} is not running in {self.name}")
        for pid in pids if process else pids[:1]:
            send(pid, number)

    def oom_kill(self, reason_after: float, exit_code: int) -> None:
        self.kill(signal.SIGKILL)
        self._oom = (reason_after, exit_code)

    def _should_restart(self) -> bool:
        policy = self._pod.spec["restartPolicy"]
        if self._stopping.is_set():
            return False
        if self.sidecar or (policy == "Always" and not self.init):
            return True
        return policy != "Never" and self.state["terminated"]["exitCode"] != 0

    def _terminate(self, sandbox: Sandbox, grace: float) -> None:
        pause = self._spec.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        loop = asyncio.get_running_loop()
        if grace:
            loop.call_later(pause, sandbox.signal, signal.SIGTERM)
        loop.call_later(grace, sandbox.signal, signal.SIGKILL)

    async def _prepare(self) -> Launch | None:
        """Wait until the container can start. Return None if it is stopped first."""
        while not self._stopping.is_set():
            if image := await self._pull():
                try:
                    launch = await self._configure(image)
                    await self._pod.reachable.wait()
                    return None if self._stopping.is_set() else launch
                except ConfigError as error:
                    self._event("Failed", f"Error: {error}")
                    unknown = isinstance(error, UnknownUser)
                    self._wait(
                        "CreateContainerError" if unknown else "CreateContainerConfigError", str(error)
                    )
            await wait_or_time_out(self._stopping, _RETRY_SECONDS)
        return None

    async def _pull(self) -> Image | None:
        name, node = self._spec["image"], self._pod.node
        pulled = None if self._spec["imagePullPolicy"] == "Always" else node.pulled.get(name)
        if image := node.images.get(name) or pulled:
            self._event("Pulled", f'Container image "{name}" already present on machine')
            return image
        if fault := name_fault(name):
            self._image_failed("InspectFailed", fault, "InvalidImageName", fault)
        elif self._spec["imagePullPolicy"] == "Never":
            fault = f'Container image "{name}" is not present with pull policy of Never'
            self._image_failed("ErrImageNeverPull", fault, "ErrImageNeverPull", fault)
        else:
            self._event("Pulling", f'Pulling image "{name}"')
            try:
                node.pulled[name] = await pull(node, self._pod.manifest, name)
                self._event("Pulled", f'Successfully pulled image "{name}"')
                return node.pulled[name]
            except PullError as error:
                fault = str(error)
            self._image_failed("Failed", f'Failed to pull image "{name}": {fault}', "ErrImagePull", fault)
            if not await wait_or_time_out(self._stopping, _RETRY_SECONDS):
                waiting = f'Back-off pulling image "{name}"'
                self._image_failed(
                    "BackOff", waiting, "ImagePullBackOff", f"{waiting}: ErrImagePull: {fault}"
                )
        return None

    def _image_failed(self, event_reason: str, event_message: str, reason: str, message: str) -> None:
        self._event(event_reason, event_message)
        self._event("Failed", f"Error: {reason}")
        self._wait(reason, message)

    async def _configure(self, image: Image) -> Launch:
        pod, spec = self._pod, self._spec
        security = pod.spec.get("securityContext", {}) | spec.get("securityContext", {})
        if fault := non_root_fault(image, security):
            raise ConfigError(f'{fault} (pod: "{pod.description}", container: {self.name})')
        user = user_of(image, security)
        env = await variables(pod.node.client, pod.manifest, pod.ip, spec)
        command, args = ([expand(word, env) for word in spec.get(key, [])] for key in ("command", "args"))
        if not (words := command + args if command else image.entrypoint + (args or image.cmd)):
            raise ConfigError("failed to generate spec: no command specified")
        mounts = [pod.volumes.mount(mount, env) for mount in spec.get("volumeMounts", [])]
        message = Mount(self._message_file, spec["terminationMessagePath"], read_only=False)
        etc = [mount for mount in pod.etc_mounts() if not image.own_file(mount.target)]
        return Launch(
            image=image,
            command=words,
            env={"HOME": user.home, "HOSTNAME": pod.hostname, **image.env, **env},
            mounts=[*etc, message, *mounts],
            hostname=pod.hostname,
            user=user.uid,
            group=user.gid,
            working_dir=spec.get("workingDir") or image.working_dir or "/",
            read_only_root=security.get("readOnlyRootFilesystem", False),
            root=image.root and await asyncio.to_thread(self._copy, image.root),
        )

    def _copy(self, root: Path) -> Path:
        """What a container writes to its root goes with it, and a restart begins from the image again."""
        folder = self._pod.folder / f"{self.name}.root-{secrets.token_hex(4)}"
        return shutil.copytree(root, folder, symlinks=True)

    async def _run_once(self, launch: Launch) -> None:
        if self._log.exists():
            self._log.replace(self._log.with_suffix(".previous.log"))
        self._message_file.write_bytes(b"")
        self._runs += 1
        self._id = f"process://{secrets.token_hex(32)}"
        self._image_id = f"{self._spec['image'].partition('@')[0]}@{launch.image.digest}"
        self.started.clear()
        started_at = now()
        self._event("Created", f"Created container: {self.name}")
        try:
            self.sandbox = sandbox = Sandbox(launch, self._log)
        except OSError as error:
            self._log.write_text(str(error))
            code = None
        else:
            self._set_state({"running": {"startedAt": started_at}})
            watching = spawn(self._watch(sandbox))
            code = await sandbox.wait()
            watching.cancel()
            self.sandbox = None
        ending = self._start_error(launch) if code is None else self._ending(code)
        self.ready = self.init and not self.sidecar and ending["exitCode"] == 0
        times = {"startedAt": started_at, "finishedAt": now(), "containerID": self._id}
        ending |= times | ending
        self._set_state({"terminated": ending})

    def _start_error(self, launch: Launch) -> Object:
        fault, program = self._log.read_text(errors="replace").strip(), launch.command[0]
        self._log.write_bytes(b"")
        if "execvp" in fault:
            cause = fault.rpartition(": ")[2].lower()
            if "no such file" in cause:
                cause = f"stat {program}: {cause}" if "/" in program else "executable file not found in $PATH"
            fault = f'exec: "{program}": {cause}'
        message = (
            "failed to create containerd task: failed to create shim task: OCI runtime create failed: "
            f"runc create failed: unable to start container process: {fault}: unknown"
        )
        self._event("Failed", f"Error: {message}")
        never = "1970-01-01T00:00:00Z"
        return {"exitCode": 128, "reason": "StartError", "message": message, "startedAt": never}

    def _ending(self, code: int) -> Object:
        oom, self._oom = self._oom, None
        code = oom[1] if oom else code
        message = self._message_file.read_bytes()[-4096:]
        if code and not message and self._spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            with self._log.open("rb") as log:
                log.seek(max(self._log.stat().st_size - 2048, 0))
                message = b"".join(log.readlines()[-80:])
        reason = "Error" if code else "Completed"
        ending = {"exitCode": code, "reason": reason, "message": message.decode(errors="replace")}
        if oom:
            asyncio.get_running_loop().call_later(oom[0], self._blame_memory, ending)
        return ending

    def _blame_memory(self, ending: Object) -> None:
        ending["reason"] = "OOMKilled"
        self._pod.status_changed()

    async def _watch(self, sandbox: Sandbox) -> None:
        await asyncio.sleep(0.05)  # Time for a command that cannot be started to fail.
        self._event("Started", f"Started container {self.name}")
        if "startupProbe" in self._spec and not await self._probe_until("startup", passing=True):
            self._restart_unhealthy(sandbox, "startup")
            return
        self.started.set()
        async with asyncio.TaskGroup() as probes:
            probes.create_task(self._follow_readiness())
            if "livenessProbe" in self._spec:
                await self._probe_until("liveness", passing=False)
                self._restart_unhealthy(sandbox, "liveness")

    async def _follow_readiness(self) -> None:
        if "readinessProbe" not in self._spec:
            self._set_ready(self.sidecar or not self.init)
            return
        await asyncio.sleep(self._spec["readinessProbe"].get("initialDelaySeconds", 0))
        while True:
            self._set_ready(await self._probe_until("readiness", passing=not self.ready))

    async def _probe_until(self, kind: str, *, passing: bool) -> bool:
        """Probe until it has failed too often (False), or with `passing` until it first passes (True)."""
        probe = self._spec[f"{kind}Probe"]
        period, failures, due = probe["periodSeconds"], 0, 0.0
        if kind != "readiness":
            await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        if not passing:
            await asyncio.sleep(period)
        while True:
            await self._pod.reachable.wait()
            fault = await probe_fault(probe, self._spec, self._pod.ip)
            if fault is None:
                if passing:
                    return True
                failures = 0
            elif time.monotonic() >= due:  # The eager tries in between do not count.
                due = time.monotonic() + period
                failures += 1
                self._event("Unhealthy", f"{kind.capitalize()} probe failed: {fault}")
                if failures >= probe["failureThreshold"]:
                    return False
            await asyncio.sleep(_EAGER_PROBE_SECONDS if passing else period)

    def _restart_unhealthy(self, sandbox: Sandbox, kind: str) -> None:
        if not self._stopping.is_set():
            self._event("Killing", f"Container {self.name} failed {kind} probe, will be restarted")
            self._terminate(sandbox, self._pod.spec["terminationGracePeriodSeconds"])

    def _set_ready(self, ready: bool) -> None:
        self.ready = ready
        self._pod.status_changed()

    def _wait(self, reason: str, message: str) -> None:
        self._set_state({"waiting": {"reason": reason, "message": message}})

    def _set_state(self, state: Object) -> None:
        if "terminated" in self.state:
            self._last_state = self.state
        self.state = state
        self._pod.status_changed()

    def _event(self, reason: str, message: str) -> None:
        field = "initContainers" if self.init else "containers"
        self._pod.events.record(reason, message, f"spec.{field}{{{self.name}}}")
