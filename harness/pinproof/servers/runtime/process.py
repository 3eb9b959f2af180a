"""A server as a child process."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify
from pinproof.servers.runtime import kernel_cache
from pinproof.servers.runtime.instance import HIDE_GPUS, Command, Instance
from pinproof.servers.runtime.memory import in_session
from pinproof.system import reaper

_LOG_BYTES = 1 << 20
_used_ports: set[int] = set()


def free_port(wanted: int = 0) -> int:
    """`wanted` if nothing listens there, or else a port not handed out before: old builds cannot reuse one."""
    while True:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(wanted))
            try:
                probe.bind(("127.0.0.1", wanted))
            except (OSError, OverflowError) as error:
                raise BadInput(f"cannot use port {wanted}: {getattr(error, 'strerror', error)}") from None
            port = int(probe.getsockname()[1])
        if wanted or port not in _used_ports:
            _used_ports.add(port)
            return port


class Process(Instance):
    runtime = "process"

    def __init__(self, command: Command) -> None:
        port = free_port(command.port)
        self.url = f"http://127.0.0.1:{port}"
        self._scratch = Path(tempfile.mkdtemp(prefix="pinproof-"))
        reaper.watch("folder", self._scratch)
        # llama-server reads options from LLAMA_* variables, which a container would not see either.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("LLAMA_", "JEV_"))}
        if command.libraries:
            inherited = filter(None, [environment.get("LD_LIBRARY_PATH")])
            environment["LD_LIBRARY_PATH"] = ":".join([*map(str, command.libraries), *inherited])
        if command.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(command.gpus)
        elif command.gpus is None and not command.offloads:  # even with -ngl 0, large batches would go to a GPU
            environment |= HIDE_GPUS
        environment |= {**kernel_cache.prepared(command.device_files, os.getuid())[1], **command.environment}
        argv = command.filled_in("127.0.0.1", port, str(self._scratch))
        with (self._scratch / "server.log").open("wb") as log:
            try:
                options = {"cwd": self._scratch, "env": environment, "stdout": log, "stderr": subprocess.STDOUT}
                self._process = reaper.spawn(argv, **options)
            except OSError as error:
                raise CannotVerify(f"cannot run {argv[0]}: {error.strerror}") from None

    def exit_code(self) -> int | None:
        code = self._process.poll()
        return 128 - code if code is not None and code < 0 else code

    def _output(self) -> str:
        with (self._scratch / "server.log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
            return log.read().decode(errors="replace")

    def kill(self) -> None:
        reaper.signal_session(self._process.pid, signal.SIGKILL)

    def pause(self) -> None:
        reaper.signal_session(self._process.pid, signal.SIGSTOP)

    def pids(self) -> list[int]:
        return in_session(self._process.pid)

    def signal(self, number: int) -> None:
        reaper.signal_session(self._process.pid, number)

    def remove(self) -> None:
        reaper.stop(self._process)
        shutil.rmtree(self._scratch, ignore_errors=True)
        reaper.forget("folder", self._scratch)
