"""Drives any class with the LLMOS client's interface, and watches what it sends."""

import importlib
import importlib.util
import inspect
import io
import os
import socket
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from pinproof.errors import BadInput, Hung, Violation
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.faults.mutant import Mutant
from pinproof.servers.relay import Behaviour, Relay, Request, Response, forward
from pinproof.servers.targets.subjects import subject_sources
from pinproof.system.files import user_path

GRACE_SECONDS = 4


@dataclass
class Pcb:
    goal: str
    context: list[dict[str, Any]] = field(default_factory=list)

    @property
    def pc(self) -> int:
        return len(self.context)

    def append(self, result: str) -> None:
        self.context.append({"pc": self.pc, "op": "CALL", "args": {"name": "look"}, "result": result})


@dataclass
class Step:
    instruction: dict[str, Any]
    meta: dict[str, Any]
    requests: list[dict[str, Any]]  # to /completion
    replies: list[Any]
    output: str  # printed or logged

    @property
    def result(self) -> Any:
        return self.instruction["args"].get("result")


def load_client(spec: str | None, mutant: Mutant | None = None, folder: Path | None = None) -> type:
    """`MODULE:CLASS` or `FILE.py:CLASS`; our own client by default. `folder` stands in for the current one."""
    if spec is None and not mutant:
        spec = "pinproof.subjects.llmos:LlamaCppCPU"
    elif spec is None:
        spec = f"{subject_sources(mutant) / 'subjects/llmos/__init__.py'}:LlamaCppCPU"
    name, _, attribute = spec.rpartition(":")
    if not name or not attribute:
        raise BadInput(f"bad --client {spec!r}: write MODULE:CLASS")
    try:
        client = getattr(_import(name, folder), attribute)
    except Exception as error:
        raise BadInput(f"cannot load --client {spec}: {type(error).__name__}: {error}") from None
    if not callable(getattr(client, "step", None)):
        raise BadInput(f"--client {spec} has no step method")
    return client


def source_of_client(spec: str) -> Path:
    return Path(inspect.getfile(load_client(spec)))


def _import(name: str, folder: Path | None) -> Any:
    earlier = folder and folder / os.path.relpath(user_path(name))
    path = earlier if earlier and earlier.is_file() else user_path(name)
    sys.path[:0] = [str(each) for each in ((folder, folder / "src") if folder else ())]
    sys.path.append(str(Path.cwd()))
    if not name.endswith(".py"):
        return importlib.import_module(name)
    sys.path.insert(0 if folder else len(sys.path), str(path.parent))
    found = importlib.util.spec_from_file_location(f"_pinproof_client_{path.stem}", path)
    assert found and found.loader
    sys.modules[found.name] = module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


class ClientRig:
    """One client, talking to a real server through a relay that can replace the server's part with a fault."""

    def __init__(self, kind: type, server: Endpoint, *, direct: bool = False, **options: Any) -> None:
        self.server = server
        trial.current().owe_a_control[server] = (
            None  # a client that fails closed would hide a server that serves nothing
        )
        self.fault: Behaviour | None = None
        self._seen: list[tuple[Any, Response | None]] = []
        self._logged: list[str] = []
        self._deadline: float = options.pop("timeout", server.timeout)
        self._takes_timeout = "timeout" in inspect.signature(kind).parameters
        self.relay = Relay(self._relay)
        options |= {"timeout": self._deadline} if self._takes_timeout else {}
        options = {"num_predict": 48, "num_ctx": 2048, "host": server.url if direct else self.relay.url, **options}
        try:
            self.client = kind(log=lambda *words: self._logged.append(" ".join(map(str, words))), **options)
        except BaseException:
            self.relay.close()
            raise

    def forward(self, request: Request) -> Response:
        request.headers |= self.server.authorization
        with trial.current().waiting_for_engine():
            return forward(self.server.url, request, self.server.timeout)

    def _relay(self, request: Request) -> Response | None:
        if request.method != "POST":
            return self.forward(request)
        exchange = trial.current().note_request(trial.Exchange(self.server, request.method, request.path, request.body))
        self._seen.append((request.json, None))
        response = (self.fault or self.forward)(request)
        if response:
            exchange.status, exchange.reply = response.status, response.body
            self._seen[-1] = (request.json, response)
        return response

    def step(self, pcb: Pcb) -> Step:
        self._seen, self._logged = [], []
        outcome: list[Any] = []

        def work() -> None:
            try:
                outcome.append(self.client.step(pcb))
            except BaseException as error:
                outcome.append(error)

        worker, printed, began = threading.Thread(target=work, daemon=True), io.StringIO(), time.monotonic()
        with redirect_stdout(printed), self._shortened_timeouts(worker):
            worker.start()
            worker.join(self._deadline + GRACE_SECONDS)
        if not outcome:
            waited = time.monotonic() - began
            raise Hung(
                f"the step has not returned after {waited:.0f} s, although its deadline is {self._deadline:g} s",
                code="no-answer: step",
            )
        if isinstance(result := outcome[0], BaseException):
            frames = traceback.extract_tb(result.__traceback__)
            last = [each for each in frames if not each.filename.startswith(sysconfig.get_path("stdlib"))] or frames
            place, kind = f"{Path(last[-1].filename).name}:{last[-1].lineno}", type(result).__name__
            raise Violation(f"step raised {kind} at {place}: {result}", code=f"step-raised: {kind}")
        if not self.fault and not self.server.spoiled and any(response is None for _, response in self._seen):
            self.server.raise_if_dead("the client's request", wait=2)
        if not isinstance(getattr(result, "args", None), dict) or not hasattr(result, "op"):
            raise Violation(f"step returned {result!r}, which is not an instruction", code="bad-instruction")
        return Step(
            {"op": getattr(result.op, "value", result.op), "args": result.args},
            dict(getattr(self.client, "last_meta", None) or {}),
            [request for request, _ in self._seen],
            [response.json if response else None for _, response in self._seen],
            "\n".join([printed.getvalue(), *self._logged]),
        )

    @contextmanager
    def _shortened_timeouts(self, worker: threading.Thread) -> Iterator[None]:
        """A client with no `timeout` keyword has its socket timeouts cut down, so that nobody waits out 300 s."""
        original = socket.socket.settimeout

        def settimeout(connection: socket.socket, seconds: float | None) -> None:
            shorten = seconds and threading.current_thread() is worker
            original(connection, min(seconds or 0, self._deadline) if shorten else seconds)

        with ExitStack() as patches:
            if not self._takes_timeout:
                patches.enter_context(mock.patch.object(socket.socket, "settimeout", settimeout))
            yield
