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
from typing import Any

from docker.errors import DockerException
from docker.utils.socket import SocketError, frames_iter

from pinproof.errors import CannotVerify
from pinproof.servers.runtime.container import INNER_PORT, DockerEngine
from pinproof.servers.runtime.instance import Command, DeviceFiles, Instance
from pinproof.servers.runtime.libraries import host_libraries

_SHELL = Path("/bin/sh")
_SEATS = 24  # each is used once, as old builds cannot bind a port that was in use a moment ago
_FIRST_SEATS = 6  # Docker takes time over each published port, which a narrow run would waste


class SharedContainers:
    def __init__(self, engine: DockerEngine) -> None:
        self._engine = engine
        self._open: dict[object, _Shell] = {}

    def start(self, command: Command) -> Instance | None:
        """None for a command that needs a container of its own."""
        on_a_device = command.gpus is not None or command.device_files != DeviceFiles()
        plain = not (self._engine.remote or command.image or command.port or on_a_device)
        if not (command.among and plain and _SHELL.exists()) or host_libraries(_SHELL, (), ()):
            return None
        mounts = (*(path for path in command.mounts if not path.is_relative_to(command.among)), command.among)
        key = (command.argv[0], mounts, command.libraries, command.memory_bytes, *command.environment.items())
        if (shell := self._open.get(key)) is None or (seat := shell.take_seat()) is None:
            if shell:
                shell.leave()
            seats = _SEATS if shell else min(_FIRST_SEATS, _SEATS)
            shell = self._open[key] = _Shell(self._engine, replace(command, mounts=mounts), seats)
            seat = shell.take_seat()
        assert seat is not None
        return _Guest(shell, seat, command)

    def close(self) -> None:
        """Removes the containers that still wait for servers."""
        with ThreadPoolExecutor() as pool:
            pool.map(_Shell.remove, self._open.values())
        self._open.clear()


def _scratch(seat: int) -> str:
    return f"/run/pinproof-{seat}"


class _Shell:
    def __init__(self, engine: DockerEngine, command: Command, seats: int) -> None:
        ports = [f"{INNER_PORT + seat}/tcp" for seat in range(seats)]
        self._container = engine.start(
            replace(command, mounts=(*command.mounts, _SHELL.resolve())),
            command=[str(_SHELL.resolve()), "-s"],
            stdin_open=True,
            ports=dict.fromkeys(ports, ("127.0.0.1", None)),
            tmpfs=dict.fromkeys(map(_scratch, range(seats)), "mode=1777"),
        )
        self._lock, self._taken, self._seated = threading.RLock(), 0, set[int]()
        self.ended = False
        try:
            published = engine.client.api.inspect_container(self._container.id)["NetworkSettings"]["Ports"]
            self.urls = [f"http://127.0.0.1:{published[port][0]['HostPort']}" for port in ports]
            self._stream: Any = engine.client.api.attach_socket(
                self._container.id, {"stdin": 1, "stdout": 1, "stream": 1}
            )
        except (DockerException, OSError, LookupError, TypeError) as error:
            said = self._container.log().strip() or repr(error)
            self._container.remove()
            raise CannotVerify(f"Docker cannot run {_SHELL} in a container: {said}") from None
        self._socket = getattr(self._stream, "_sock", self._stream)

    def take_seat(self) -> int | None:
        with self._lock:
            if self.ended or self._taken == len(self.urls):
                return None
            self._seated.add(seat := self._taken)
            self._taken += 1
            return seat

    def leave(self, seat: int | None = None) -> None:
        """A container that can take no more servers goes with its last one."""
        with self._lock:
            self._seated -= {seat}
            last = not self._seated and (self.ended or self._taken == len(self.urls))
        if last:
            self.remove()

    def remove(self) -> None:
        self.ended = True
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

    def __init__(self, shell: _Shell, seat: int, command: Command) -> None:
        self._shell, self._seat, self._folder = shell, seat, _scratch(seat)
        self.url = shell.urls[seat]
        line = shlex.join(command.filled_in("0.0.0.0", INNER_PORT + seat, self._folder))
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
