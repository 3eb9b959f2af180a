"""What to run, and a running server."""

import http.client
import os
import re
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pinproof.errors import CannotVerify, Crashed, Failure, Kind, Unsupported, Violation
from pinproof.oracles.logs import crash_in, has_lost_its_cause, last_words, load_error, refusal_to_start
from pinproof.servers.runtime.docker_host import engine_is_remote as engine_is_remote
from pinproof.servers.runtime.memory import Memory, memory_of
from pinproof.system.outlet import cleared_of_environment

# Stand-ins for what only the runtime knows.
HOST, PORT, SCRATCH = "{host}", "{port}", "{scratch}"
HIDE_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "GGML_VK_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class DeviceFiles:
    nodes: tuple[Path, ...] = ()  # in /dev
    drivers: tuple[Path, ...] = ()  # the host's libraries, loaded at run time
    graphics: bool = False  # NVIDIA's Vulkan driver is among its graphics libraries
    kernel_cache: Path | None = None


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    mounts: tuple[Path, ...] = ()  # seen read-only, at the same paths
    libraries: tuple[Path, ...] = ()  # folders for the loader
    environment: Mapping[str, str] = field(default_factory=dict)
    image: str = ""  # run this image's entry point; argv holds its arguments only
    entry_point: str = ""  # in place of the image's own
    in_container: bool = True
    on_host: bool = False  # a user's own program, which is a process whatever the runtime
    gpus: tuple[str, ...] | None = None  # None: no GPU. Empty: all of them
    port: int = 0  # on 127.0.0.1; 0 picks a fresh one
    shown: tuple[str, ...] = ()  # the variables that are part of a user's launch line
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # shell text that is shown for a word or NAME=value
    device_files: DeviceFiles = DeviceFiles()
    offloads: bool = False  # its log must show weights on the device
    memory_bytes: int = 0  # a container's limit, if it has one
    among: Path | None = None  # a folder of probes, whose servers may share a container

    def filled_in(self, host: str, port: int, scratch: str) -> list[str]:
        values = {HOST: host, PORT: str(port), SCRATCH: scratch.rstrip("/") + "/"}
        return [values.get(word, word) for word in self.argv]


class StartFailed(CannotVerify):
    def __init__(self, message: str, log: str, exit_code: int | None) -> None:
        super().__init__(f"{message}; its log ends:\n{log_tail(log)}")
        self.log, self.exit_code = log, exit_code

    @property
    def was_orderly(self) -> bool:
        """It gave up by itself. Only then does its log show what the build lacks: a crash or a hang never does."""
        return self.exit_code in (0, 1) and not re.search(
            r"\b(CUDA|Vulkan|HIP|SYCL) error|GGML_ASSERT|terminate called", self.log
        )

    @property
    def was_cut_short(self) -> bool:
        return has_lost_its_cause(self.log, self.exit_code)

    @property
    def failure(self) -> Failure:
        if self.exit_code is None:
            return Failure(Kind.HANG, "never-ready")
        tail = log_tail(self.log)
        return refusal_to_start(load_error(tail)) if self.was_orderly else crash_in(tail, self.exit_code)

    def as_crash(self) -> Violation:
        """Where the build has shown that it can start, so that this is its fault and not the machine's."""
        return Crashed.of(self.failure, str(self))


def log_tail(log: str, lines: int = 8) -> str:
    if failed_assertion := re.search(r"GGML_ASSERT\(.*\n", log):
        log = log[: failed_assertion.end()]  # a debugger's backtrace may follow
    whole = [re.sub(r"^/\S+/(?=[\w.-]+:\d+: )", "", line) for line in log.splitlines() if line.strip()]
    # The logger has a thread of its own, so the cause of an abort need not come last.
    cause = last_words("\n".join(whole[-40:]))
    shown = [line for line in whole[-40:-lines] if cause and cause in line][-1:] + whole[-lines:]
    return "\n".join(f"  {line[:220]}" for line in shown)


def describe_exit(code: int) -> str:
    names = {132: " (illegal instruction)", 134: " (abort)", 137: " (killed)", 139: " (segmentation fault)"}
    return f"exit code {code}{names.get(code, '')}"


class Instance(ABC):
    url: str
    runtime: str

    @abstractmethod
    def exit_code(self) -> int | None:
        """None while it runs. A signal reads as in a shell: 128 plus its number."""

    @abstractmethod
    def _output(self) -> str: ...

    def log(self) -> str:
        """Cleared as it is read, before any message cuts a line of it short."""
        return cleared_of_environment(self._output())

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def pause(self) -> None: ...

    def pids(self) -> list[int]:
        """Empty where its processes cannot be seen."""
        return []

    def memory(self) -> Memory | None:
        return memory_of(self.pids())

    def kill_child(self, argument: str) -> None:
        """Kills the one of its processes that was started with this argument."""
        for pid in self.pids():
            with suppress(OSError):
                if os.fsencode(argument) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                    os.kill(pid, signal.SIGKILL)
                    return
        raise Unsupported("the server's processes cannot be seen or signalled from here")

    def signal(self, number: int) -> None:
        raise CannotVerify(f"pinproof did not start {self.url} and will not signal it")

    @abstractmethod
    def remove(self) -> None:
        """End it and free all that it holds."""

    def wait_for_exit(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while (code := self.exit_code()) is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return code

    def wait_until_ready(self, name: str, seconds: float) -> None:
        began = time.monotonic()
        while not self.is_healthy():
            if (code := self.exit_code()) is not None:
                raise StartFailed(f"{name} ended with {describe_exit(code)} before it was ready", self.log(), code)
            waited = time.monotonic() - began
            if waited > seconds:
                raise StartFailed(f"{name} was not ready after {seconds:g} s", self.log(), None)
            time.sleep(min(0.008 + waited / 12, 0.5))

    def is_healthy(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=2)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


class Attached(Instance):
    """Somebody else's server: it is never started, stopped or signalled."""

    runtime = "url"

    def __init__(self, url: str) -> None:
        self.url = url

    def exit_code(self) -> int | None:
        return None

    def _output(self) -> str:
        return ""

    def kill(self) -> None:
        raise CannotVerify(f"pinproof did not start {self.url} and will not stop it")

    pause = kill

    def remove(self) -> None:
        pass
