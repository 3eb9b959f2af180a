"""Reaches a container on a remote Docker engine through `docker exec`, so that no port opens on that machine."""

import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from docker.utils.socket import frames_iter

from pinproof.builds.toolchain import compiler, run_tool
from pinproof.servers.runtime.process import free_port
from pinproof.system import resources
from pinproof.system.cache import cached, digest

RELAY = "/opt/pinproof/relay"


def relay_program() -> Path:
    source = resources.DOCKERFILES / "relay.c"

    def make(folder: Path) -> None:
        run_tool("compiling the relay", [*compiler("CC"), "-O1", "-static", source, "-o", "relay"], folder)

    return cached(f"tools/relay-{digest(source.read_text())[:8]}", make).path / "relay"


class Tunnel:
    def __init__(self, api: Any, container: str, inner_port: int, port: int) -> None:
        self._api, self._container, self._inner_port = api, container, inner_port
        self.port = free_port(port)
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with near, suppress(OSError, DockerException, ValueError):
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            job = self._api.exec_create(self._container, [RELAY, str(self._inner_port)], stdin=True, stderr=False)
            stream = self._api.exec_start(job, socket=True)
            far = getattr(stream, "_sock", stream)  # plain HTTP gives a file over the socket; TLS and SSH a socket
            threading.Thread(target=self._send, args=(near, far), daemon=True).start()
            try:
                for _, data in frames_iter(stream, tty=False):
                    near.sendall(data)
            finally:
                stream.close()
                near.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _send(near: socket.socket, far: Any) -> None:
        with suppress(OSError):
            while data := near.recv(1 << 16):
                far.sendall(data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_WR)
