"""Runs the program once for each build, and keeps its traffic in memory."""

import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pinproof.checks.traces import capture
from pinproof.checks.traces.store import EMBEDDINGS, RERANK, Recorded, route_of
from pinproof.config.own_commands import OwnCommands
from pinproof.errors import CannotVerify, PinproofError
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.relay import Relay, Request, Response, json_response
from pinproof.servers.targets.engine import Engine
from pinproof.system import reaper
from pinproof.system.outlet import cleared_of_environment

_KEY = "pinproof-no-key"  # in place of the real keys, which the program must not send anywhere
_A_SECOND, _SHOWN_BYTES = 1.05, 4000
_LONGEST_REPLY = "96"  # tokens, on a probe, which would write on to the end of its context


@dataclass
class Run:
    status: int | None = None  # None if it passed its deadline
    output: str = ""
    exchanges: list[Recorded] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    clock: set[str] = field(default_factory=set)  # the hours and minutes that it could have read


_RUNS = WeakKeyDictionary[Engine, Run]()


def run_of(engine: Engine) -> Run:
    if engine not in _RUNS:
        assert engine.host.spec.commands
        _RUNS[engine] = _run(engine, engine.host.spec.commands)
    return _RUNS[engine]


def server_for(engine: Engine, path: str, request: object) -> LlamaServer:
    """Under the line that the request names as its model, or else the first that serves its route."""
    spec, route = engine.host.spec, route_of(path)
    if engine.attached or not spec.lines:
        vectors = ("--embeddings", "--pooling", "mean") if route == EMBEDDINGS else ()
        limit = () if engine.host.model_under_test else ("-n", _LONGEST_REPLY)
        return engine.server_like(context=8192, flags=("--jinja", *limit, *vectors))
    named = request.get("model") if isinstance(request, dict) else None
    kind = (route not in (EMBEDDINGS, RERANK), route == RERANK)
    fitting = [line for line in spec.lines if (line.generates, any("rank" in word for word in line.flags)) == kind]
    return engine.server_under(min(fitting or spec.lines, key=lambda line: named not in (line.name, *line.flags)))


def _run(engine: Engine, own: OwnCommands) -> Run:
    run, trouble, answered = Run(), list[PinproofError](), list[float]()
    server_for(engine, "/completion", None)  # before the program waits for it

    def behaviour(request: Request) -> Response:
        try:
            endpoint = server_for(engine, request.path, request.json).endpoint
        except PinproofError as error:
            trouble.append(error)
            return json_response({"error": {"code": 502, "message": "pinproof could not start the server"}}, 502)
        headers = {
            name: value for name, value in request.headers.items() if name.lower() not in ("authorization", "x-api-key")
        }
        request.headers = headers | endpoint.authorization
        # A real model takes seconds, so a prompt that holds the time must meet another second here too.
        if request.method == "POST" and not answered:
            answered.append(time.monotonic())
            time.sleep(_A_SECOND)
        run.clock |= {time.strftime("%H:%M", now) for now in (time.localtime(), time.gmtime())}
        keep = capture.recording(
            lambda _: endpoint.url,
            lambda each, _: run.exchanges.append(each),
            lambda why: run.passed_over.update([why]),
        )
        return keep(request)

    relay = Relay(behaviour)
    addresses = {"OPENAI_BASE_URL": f"{relay.url}/v1", "ANTHROPIC_BASE_URL": relay.url, "PINPROOF_BASE_URL": relay.url}
    direct = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    variables = (
        os.environ
        | addresses
        | {"OPENAI_API_KEY": _KEY, "ANTHROPIC_API_KEY": _KEY, "no_proxy": direct, "NO_PROXY": direct}
    )
    try:
        with tempfile.TemporaryFile() as output:
            try:
                process = reaper.spawn(
                    own.program,
                    cwd=own.folder,
                    env=variables | {"PWD": str(own.folder)},
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                raise CannotVerify(f"cannot run {own.program[0]}: {error.strerror}") from None
            try:
                with suppress(subprocess.TimeoutExpired):
                    run.status = process.wait(own.program_seconds)
            finally:
                reaper.stop(process)
            output.seek(max(output.tell() - _SHOWN_BYTES, 0))
            run.output = cleared_of_environment(output.read().decode(errors="replace"))
    finally:
        relay.close()
    if trouble:
        raise trouble[0]
    return run
