"""A server in a container: unprivileged, read-only, and published on 127.0.0.1 alone."""

import os
import signal
import stat
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from pinproof.errors import CannotVerify
from pinproof.servers.runtime import images, kernel_cache
from pinproof.servers.runtime.docker_host import docker_address, engine_is_remote
from pinproof.servers.runtime.instance import Command, Instance
from pinproof.servers.runtime.libraries import host_libraries, is_nvidias
from pinproof.servers.runtime.memory import in_container
from pinproof.servers.runtime.process import free_port
from pinproof.servers.runtime.tunnel import RELAY, Tunnel, relay_program
from pinproof.system import reaper

INNER_PORT = 8080
_HOST_LIBRARIES = "/opt/pinproof/lib"
_SCRATCH = "/run/pinproof"  # not /tmp, where it would hide a model that was copied into the image
_NOBODY = 65534


def device_requests(gpus: tuple[str, ...] | None, graphics: bool = False) -> list[DeviceRequest]:
    """What `docker run --gpus` sends. The daemon takes a count or ids, never both."""
    if gpus is None:
        return []
    chosen: dict[str, Any] = {"device_ids": list(gpus)} if gpus else {"count": -1}
    return [DeviceRequest(capabilities=[["gpu", "compute", "utility", "graphics"] if graphics else ["gpu"]], **chosen)]


def user_for(mounts: tuple[Path, ...]) -> tuple[int, int]:
    """The caller. In place of root it is nobody, unless only its owner can read a file, such as a model."""
    if os.getuid():
        return os.getuid(), os.getgid() or _NOBODY
    closed = (status for path in mounts if path.exists() and not (status := path.stat()).st_mode & stat.S_IROTH)
    return next(((status.st_uid, status.st_gid) for status in closed), (_NOBODY, _NOBODY))


class DockerEngine:
    def __init__(self) -> None:
        try:
            self.client = docker.from_env(timeout=120, max_pool_size=32)
            self.client.ping()
        except (DockerException, OSError) as error:
            address = docker_address() or "the default socket"
            cause = next((text for text in ("Permission denied", "Connection refused") if text in str(error)), None)
            raise CannotVerify(f"no Docker engine answers at {address}" + (f" ({cause})" if cause else "")) from None
        self.remote = engine_is_remote()
        self._running: set[str] = set()
        self._lock = threading.Lock()

    @cached_property
    def _image(self) -> str:
        return images.engine_image(self.client)

    def start(self, command: Command, /, **overrides: Any) -> "Container":
        try:
            return Container(self, command, self._settings(command) | overrides)
        except (DockerException, OSError) as error:
            said = str(getattr(error, "explanation", error))
            if "bind source path does not exist" in said:
                said += "; if pinproof itself runs in a container, or the engine in a VM, set PINPROOF_DOCKER_REMOTE=1"
            raise CannotVerify(f"Docker cannot start the container: {said}") from None

    def _settings(self, command: Command) -> dict[str, Any]:
        device, (user, group) = command.device_files, user_for(() if self.remote else command.mounts)
        groups = [{str(path): path} for path in command.mounts]
        groups += [{str(path): path.resolve()} for path in device.drivers if not is_nvidias(path.name)]
        kept, caches = ("", {}) if self.remote else kernel_cache.prepared(device, user)
        environment = {
            **dict.fromkeys(("HOME", "TMPDIR", "XDG_RUNTIME_DIR"), _SCRATCH),
            **caches,
            **command.environment,
        }
        if not command.image:
            needed = host_libraries(Path(command.argv[0]), command.libraries, command.mounts, device.drivers)
            groups.insert(1, {f"{_HOST_LIBRARIES}/{Path(name).name}": path for name, path in needed.items()})
            environment["LD_LIBRARY_PATH"] = ":".join([*map(str, command.libraries), _HOST_LIBRARIES])
        image = command.image or self._image
        settings: dict[str, Any] = {"image": image} | (
            {"entrypoint": [command.entry_point]} if command.entry_point else {}
        )
        if self.remote:
            settings["image"] = images.with_files(self.client, image, [{RELAY: relay_program()}, *groups])
        else:
            files = {inside: path for each in groups for inside, path in each.items()}
            settings["mounts"] = [Mount(inside, str(path), "bind", read_only=True) for inside, path in files.items()]
            settings["mounts"] += [Mount(kept, kept, "bind")] if kept else []
            settings["ports"] = {f"{INNER_PORT}/tcp": ("127.0.0.1", (command.port and free_port(command.port)) or None)}
        return settings | {
            "command": command.filled_in("127.0.0.1" if self.remote else "0.0.0.0", INNER_PORT, _SCRATCH),
            "environment": environment,
            "labels": {reaper.RUN_LABEL: reaper.RUN_ID},
            "user": f"{user}:{group}",
            "group_add": sorted({str(node.stat().st_gid) for node in device.nodes}),
            "devices": [f"{node}:{node}:rw" for node in device.nodes],
            "mem_limit": command.memory_bytes or None,
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "read_only": True,
            "tmpfs": {_SCRATCH: "mode=1777"},
            "init": True,  # as process 1, an engine that calls abort() would read as a segmentation fault
            "ulimits": [Ulimit(name="core", soft=0, hard=0)],
            "log_config": LogConfig(type="json-file", config={"max-size": "8m", "max-file": "2"}),
            "healthcheck": {"test": ["NONE"]},
            "device_requests": device_requests(command.gpus, device.graphics),
        }

    def track(self, token: str, running: bool) -> None:
        """The watchdog is armed before a container is made, and only while there is one."""
        with self._lock:
            (self._running.add if running else self._running.discard)(token)
            (reaper.watch if self._running else reaper.forget)("run", reaper.RUN_ID)


class Container(Instance):
    runtime = "docker"

    def __init__(self, engine: DockerEngine, command: Command, settings: dict[str, Any]) -> None:
        self._engine, self._api = engine, engine.client.api
        self._tunnel: Tunnel | None = None
        engine.track(str(id(self)), running=True)
        self.id = str(engine.client.containers.create(**settings).id)
        try:
            self._api.start(self.id)
            if engine.remote:
                self._tunnel = Tunnel(self._api, self.id, INNER_PORT, command.port)
            self.url = f"http://127.0.0.1:{self._tunnel.port if self._tunnel else self._published_port()}"
        except BaseException:
            self.remove()
            raise

    def _published_port(self) -> int:
        bindings = (self._api.inspect_container(self.id)["NetworkSettings"]["Ports"] or {}).get(f"{INNER_PORT}/tcp")
        return int(bindings[0]["HostPort"]) if bindings else free_port()  # it has already ended

    def exit_code(self) -> int | None:
        try:
            state = self._api.inspect_container(self.id)["State"]
        except NotFound:
            return 137
        return None if state["Running"] else int(state["ExitCode"])

    def _output(self) -> str:
        try:
            return bytes(self._api.logs(self.id, tail=5000)).decode(errors="replace")
        except APIError:
            return ""

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def pause(self) -> None:
        self._api.pause(self.id)

    def pids(self) -> list[int]:
        return in_container(self.id)

    def signal(self, number: int) -> None:
        with suppress(APIError):  # it has already ended
            self._api.kill(self.id, int(number))

    def remove(self) -> None:
        if self._tunnel:
            self._tunnel.close()
        with suppress(DockerException, OSError):  # the watchdog tries again
            with suppress(NotFound):
                self._api.remove_container(self.id, force=True)
            self._engine.track(str(id(self)), running=False)
