"""Many short-lived servers in one container, which costs several times as much to start as a probe does.

The container runs the host's /bin/sh, which reads commands from us. The image has no other program, so only the
shell's built-ins are used.
"""

import shlex
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from docker.errors import DockerException
from docker.utils.socket import SocketError, frames_iter

from pinproof.errors import CannotVerify
from pinproof.servers.runtime.container import INNER_PORT, DockerEngine
from pinproof.servers.runtime.instance import Command, DeviceFiles, Instance
from pinproof.servers.runtime.libraries import host_libraries

_SHELL = Path("/bin/sh")
_SEATS = 200  # each is a scratch folder, which is used once because the shell cannot empty it
# Docker takes longer over each published port than a probe takes to start, so ports are used again.
_PORTS, _FIRST_PORTS = 16, 6
# Old builds cannot bind a port on which a closed connection lingers.
_NO_LINGERING = {"net.ipv4.tcp_max_tw_buckets": "0"}


class SharedContainers:
    def __init__(self, engine: DockerEngine) -> None:
        self._engine = engine
        self._open: dict[object, list[_Shell]] = {}

    def start(self, command: Command) -> Instance | None:
        """None for a command that needs a container of its own."""
        on_a_device = command.gpus is not None or command.device_files != DeviceFiles()
        plain = not (self._engine.remote or command.image or command.port or on_a_device)
        if not (command.among and plain and _SHELL.exists()) or host_libraries(_SHELL, (), ()):
            return None
        mounts = (*(path for path in command.mounts if not path.is_relative_to(command.among)), command.among)
        key = (command.argv[0], mounts, command.libraries, command.memory_bytes, *command.environment.items())
        for shell in (shells := self._open.setdefault(key, [])):
            if seat := shell.take_seat():
                return _Guest(shell, seat, command)
        shells.append(
            shell := _Shell(self._engine, replace(command, mounts=mounts), _PORTS if shells else _FIRST_PORTS)
        )
        seat = shell.take_seat()
        assert seat
        return _Guest(shell, seat, command)

    def close(self) -> None:
        """Removes the containers that still wait for servers."""
        with ThreadPoolExecutor() as pool:
            pool.map(_Shell.remove, [shell for shells in self._open.values() for shell in shells])
        self._open.clear()


class _Seat(NamedTuple):
    number: int
    port: int

    @property
    def folder(self) -> str:
        return f"/run/pinproof-{self.number}"


class _Shell:
    def __init__(self, engine: DockerEngine, command: Command, port_count: int) -> None:
        ports = range(INNER_PORT, INNER_PORT + port_count)
        self._container = engine.start(
            replace(command, mounts=(*command.mounts, _SHELL.resolve())),
            command=[str(_SHELL.resolve()), "-s"],
            stdin_open=True,
            ports={f"{port}/tcp": ("127.0.0.1", None) for port in ports},
            tmpfs={_Seat(number, 0).folder: "mode=1777" for number in range(_SEATS)},
            sysctls=_NO_LINGERING,
        )
        self._lock, self._taken, self._seated = threading.RLock(), 0, set[_Seat]()
        self._free: dict[int, _Seat | None] = dict.fromkeys(ports)  # with who had each last, the longest ago first
        self.ended, self._is_there = False, True
        try:
            published = engine.client.api.inspect_container(self._container.id)["NetworkSettings"]["Ports"]
            self.urls = {port: f"http://127.0.0.1:{published[f'{port}/tcp'][0]['HostPort']}" for port in ports}
            self._stream: Any = engine.client.api.attach_socket(
                self._container.id, {"stdin": 1, "stdout": 1, "stream": 1}
            )
        except (DockerException, OSError, LookupError, TypeError) as error:
            said = self._container.log().strip() or repr(error)
            self._container.remove()
            raise CannotVerify(f"Docker cannot run {_SHELL} in a container: {said}") from None
        self._socket = getattr(self._stream, "_sock", self._stream)

    @property
    def is_spent(self) -> bool:
        return self.ended or self._taken == _SEATS

    def take_seat(self) -> _Seat | None:
        """A port is free only once its last server has ended. Until then that server might answer for the next."""
        with self._lock:
            for port, last in self._free.items() if not self.is_spent else ():
                if last is None or self.ask(f"[ -e {last.folder}/.code ] && echo ended"):
                    del self._free[port]
                    self._seated.add(seat := _Seat(self._taken, port))
                    self._taken += 1
                    return seat
        return None

    def leave(self, seat: _Seat) -> None:
        """A container that can take no more servers goes with its last one."""
        with self._lock:
            if seat in self._seated:
                self._seated.remove(seat)
                self._free[seat.port] = seat
            last = not self._seated and self.is_spent
        if last:
            self.remove()

    def remove(self) -> None:
        with self._lock:
            self.ended, was_there, self._is_there = True, self._is_there, False
        if was_there:
            self._stream.close()
            self._container.remove()

    def ask(self, script: str) -> str | None:
        """What the script prints, or None if the container has gone."""
        end, received = uuid.uuid4().hex.encode() + b"\n", b""
        with self._lock:
            try:
                if not self.ended:
                    self._socket.sendall(script.encode() + b"\necho " + end)
                    for _, data in frames_iter(self._stream, tty=False):
                        if (received := received + data).endswith(end):
                            return received.removesuffix(end).decode(errors="replace")
            except (OSError, SocketError):
                pass
            self.ended = True
            return None


class _Guest(Instance):
    runtime = "docker"

    def __init__(self, shell: _Shell, seat: _Seat, command: Command) -> None:
        self._shell, self._seat, self._folder = shell, seat, seat.folder
        self.url = shell.urls[seat.port]
        line = shlex.join(command.filled_in("0.0.0.0", seat.port, self._folder))
        run = f"HOME=$PWD TMPDIR=$PWD {line} >.log 2>&1 & echo $! >.pid; wait $!; echo $? >.code"
        shell.ask(f"(cd {self._folder}; {run}) </dev/null >/dev/null 2>&1 &")

    def exit_code(self) -> int | None:
        said = self._shell.ask(self._print(".code"))
        return 137 if said is None else int(said) if said.strip() else None

    def _output(self) -> str:
        return self._shell.ask(self._print(".log")) or ""

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        running = f"[ ! -e {self._folder}/.code ] && read -r pid <{self._folder}/.pid"
        self._shell.ask(f"{running} && kill -{int(number)} $pid")

    def remove(self) -> None:
        self.kill()
        self._shell.leave(self._seat)

    def _print(self, name: str) -> str:
        path = f"{self._folder}/{name}"
        return f"""[ -e {path} ] && while IFS= read -r x || [ -n "$x" ]; do printf '%s\\n' "$x"; done <{path}"""
