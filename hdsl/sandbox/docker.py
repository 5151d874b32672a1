"""The Docker sandbox."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import docker
from docker.credentials.errors import StoreError
from docker.errors import DockerException
from docker.types import LogConfig, Mount
from docker.utils.socket import STDOUT, read

from hdsl.core.codec import MAX_LINE
from hdsl.core.errors import InfrastructureError
from hdsl.core.progress import Progress
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox import portable_python as portable
from hdsl.sandbox import reaper
from hdsl.sandbox.guest import ENVIRONMENT, PYTHON_ARGUMENTS, Pipe, SandboxLostError
from hdsl.sandbox.images import ensure_image

_CONTROLLERS = {"MemoryLimit": "memory", "PidsLimit": "process", "CpuCfsQuota": "CPU"}
_LAST_LOOK_SECONDS = 3
_MAX_STDERR = 4096
_FITS_A_BUFFER = 4096
_CHUNK = 1 << 16


@contextmanager
def reporting(what: str, kind: type[InfrastructureError] = InfrastructureError) -> Iterator[None]:
    try:
        yield
    except (DockerException, StoreError, OSError) as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        said = getattr(error, "explanation", None) or getattr(error, "msg", None)
        message = said or getattr(cause, "strerror", None) or cause
        raise kind(f"{what}: {message}") from None


class Docker:
    """The sandbox that runs each guest in a Docker container."""

    name = "docker"

    def __init__(self, progress: Progress) -> None:
        with reporting("no Docker daemon answers"):
            self._client = docker.from_env(max_pool_size=128)
            info = self._client.info()
        # Podman denies having a quota on cgroup v2, where each guest can read its own back.
        info["CpuCfsQuota"] = info.get("CpuCfsQuota") or str(info.get("CgroupVersion")) == "2"
        if ignored := [limit for flag, limit in _CONTROLLERS.items() if not info.get(flag)]:
            names = " or ".join(ignored)
            raise InfrastructureError(f"this Docker engine cannot enforce {names} limits")
        self.description = f"Docker {info['ServerVersion']} on {info['Name']}"
        self._cores, self._info, self._warn = info["NCPU"], progress.info, cache(progress.warn)
        self._images: dict[SandboxSpec, str] = {}
        self._owner = secrets.token_hex(8)
        self._reaper = reaper.start(self._owner)

    def contents(self, limits: SandboxSpec) -> str:
        if limits.is_open and not self._has_network():
            raise InfrastructureError("this Docker engine has no network to give a grader")
        if limits not in self._images:
            with reporting("cannot prepare the sandbox image"):
                self._images[limits] = ensure_image(self._client, limits, self._info)
        return self._images[limits]

    def verify(self, limits: SandboxSpec, enforced: Mapping[str, float]) -> None:
        """An engine may take a limit and drop it, as a rootless one does without delegation."""
        declared = {"memory": limits.memory, "processes": limits.processes + 1, "cpus": limits.cpus}
        for name, most in declared.items():
            if name not in enforced:
                self._warn(f"`sandbox.{name}` cannot be read back here; `hdsl doctor` tries it")
            elif not 0 < enforced[name] <= most * 1.01:
                raise InfrastructureError(f"this Docker engine does not enforce `sandbox.{name}`")

    def close(self) -> None:
        """Stops the reaper only if no container is left for it to remove."""
        self._client.api.timeout = _LAST_LOOK_SECONDS
        with suppress(DockerException, OSError):
            mine = {"label": f"{reaper.LABEL}={self._owner}"}
            if not self._client.api.containers(all=True, quiet=True, filters=mine):
                self._reaper.kill()
                self._reaper.wait()
        assert self._reaper.stdin
        self._reaper.stdin.close()
        self._client.close()

    async def start(self, limits: SandboxSpec) -> Pipe:
        pipe = _ContainerPipe(self._client.api, asyncio.get_running_loop())
        opening = asyncio.ensure_future(asyncio.to_thread(pipe.open, self._settings(limits)))
        try:
            await asyncio.shield(opening)
        except BaseException:
            await asyncio.gather(opening, return_exceptions=True)  # It cannot be interrupted.
            await pipe.close()
            raise
        pipe.listen()
        return pipe

    def _has_network(self) -> bool:
        return bool(self._client.networks.list(names=["bridge", "podman"]))

    def _settings(self, limits: SandboxSpec) -> dict[str, Any]:
        user, mounts, python = 0 if limits.is_open else 65534, limits.mounts, "python3"
        if limits.brings_python:
            mounts = (*mounts, (str(portable.portable_python()), portable.MOUNT))
            python = portable.PROGRAM
        room = f"size={limits.disk},exec"
        writable = dict.fromkeys(("/scratch", "/tmp"), f"{room},mode=1777")
        if limits.folder:
            own = f"{room},uid={user},gid={user}"
            writable |= dict.fromkeys((limits.folder, "/tests", "/logs"), own)
        confinement = self._client.api.create_host_config(
            network_mode="bridge" if limits.is_open else "none",
            ipc_mode="private",
            shm_size=limits.disk,
            read_only=not limits.is_open,
            cap_drop=None if limits.is_open else ["ALL"],
            mounts=[
                Mount(to, source, "bind", read_only=True) for source, to in dict(mounts).items()
            ],
            security_opt=["no-new-privileges"],
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            pids_limit=limits.processes + 1,  # The supervisor is one.
            nano_cpus=int(min(limits.cpus, self._cores) * 1e9),
            tmpfs=writable,
            log_config=LogConfig(type="none"),
            init=False,
            auto_remove=True,
        )
        return {
            "image": self.contents(limits),
            "entrypoint": [python],
            "command": list(PYTHON_ARGUMENTS),
            "user": f"{user}:{user}",
            "environment": ENVIRONMENT | ({"HDSL_AS_ROOT": "1"} if limits.is_open else {}),
            "labels": {reaper.LABEL: self._owner},
            "stdin_open": True,  # If hdsl is killed this closes, and the guest leaves.
            "working_dir": "/",
            "use_config_proxy": False,
            "host_config": confinement,
        }


class _ContainerPipe:
    def __init__(self, api: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.reader = asyncio.StreamReader(2 * MAX_LINE)
        self._api, self._loop = api, loop
        self._container: str | None = None
        self._stream: Any = None
        self._socket: Any = None
        self._stderr = b""
        self._frames = bytearray()

    def open(self, settings: dict[str, Any]) -> None:
        with reporting("cannot start a container", SandboxLostError):
            created = self._api.create_container(**settings)
            self._container = created["Id"]
            if discarded := [w for w in created["Warnings"] or () if "discarded" in w.lower()]:
                raise InfrastructureError(f"Docker would ignore a limit: {discarded[0]}")
            # Attaching after the start can hang, or miss the end.
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            self._stream = self._api.attach_socket(self._container, streams)
            self._socket = getattr(self._stream, "_sock", self._stream)
            self._api.start(self._container)

    def listen(self) -> None:
        """A plain socket is read by the event loop. One over TLS or SSH needs a thread."""
        if type(self._socket) is socket.socket:
            self._loop.add_reader(self._socket, lambda: self._take(self._receive()))
        else:
            threading.Thread(target=self._pump, daemon=True).start()

    async def write(self, data: bytes) -> None:
        send = self._socket.sendall
        if len(data) > _FITS_A_BUFFER:
            await asyncio.to_thread(send, data)
        else:  # The buffer is empty, since a guest has read all of a message before it answers.
            send(data)

    async def close(self) -> str:
        if container := self._container:
            self._container = None
            # Python would wait for a pool's thread before it exits, however long the engine takes.
            removed = Future[None]()
            removed.set_running_or_notify_cancel()
            threading.Thread(target=self._remove, args=(container, removed), daemon=True).start()
            try:
                await asyncio.wrap_future(removed)
            finally:
                self._hang_up()
        self._hang_up()
        return self._stderr.decode(errors="replace")

    def _remove(self, container: str, removed: "Future[None]") -> None:
        with suppress(DockerException, OSError):  # It may have removed itself.
            self._api.remove_container(container, force=True)
        removed.set_result(None)

    def _receive(self) -> bytes:
        with suppress(OSError, ValueError):
            if type(self._socket) is socket.socket:
                return self._socket.recv(_CHUNK)
            return bytes(read(self._stream, _CHUNK) or b"")
        return b""

    def _pump(self) -> None:
        with suppress(RuntimeError):  # The event loop may be gone by the time the stream ends.
            while data := self._receive():
                self._loop.call_soon_threadsafe(self._take, data)
            self._loop.call_soon_threadsafe(self._take, b"")

    def _take(self, data: bytes) -> None:
        """Frames have a header of eight bytes, and arrive split anywhere."""
        if not data or not self._stream:
            self._hang_up()
            return
        frames = self._frames
        frames += data
        while len(frames) >= 8 and len(frames) >= (end := 8 + int.from_bytes(frames[4:8])):
            if frames[0] == STDOUT:
                self.reader.feed_data(frames[8:end])
            else:
                self._stderr = (self._stderr + frames[8:end])[-_MAX_STDERR:]
            del frames[:end]

    def _hang_up(self) -> None:
        if stream := self._stream:
            self._stream = None
            if type(self._socket) is socket.socket:
                self._loop.remove_reader(self._socket)
                self._socket.close()
            # Python 3.13 complains of a response that outlives its stream.
            if (response := getattr(stream, "_response", None)) is not None:
                response.close()
            stream.close()
        self.reader.feed_eof()
