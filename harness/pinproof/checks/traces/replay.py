"""Sends recorded requests again and judges the replies. Memory stays flat however long the trace is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pinproof.checks.traces.appends import appends_in
from pinproof.checks.traces.drift import Drift
from pinproof.checks.traces.events import parse_body
from pinproof.checks.traces.generations import Replay, is_sampled, recorded_choices
from pinproof.checks.traces.replies import read_reply
from pinproof.checks.traces.store import SYSTEMONE, Json, Recorded, read_exchanges, read_header
from pinproof.config.line import LaunchLine, read_line
from pinproof.errors import TOKENS, BadInput, Inconclusive, Unsupported, Violation, tag
from pinproof.oracles import systemone
from pinproof.oracles.distances import answer_gap
from pinproof.oracles.prediction import FREE_TIES
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import Endpoint, reading
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.engine import Engine

_FINGERPRINT = ("n_vocab", "n_embd", "n_ctx_train", "n_params", "size")
_MAX_PLOTTED = 200
_BRIEF: Json = {"stream": False, "stream_options": None, "response_fields": []}  # so that the counts are in the reply
# What each server's replay has shown of its cache: on a real model, to send a trace again doubles the time.
_reused_in_replay = WeakKeyDictionary[LlamaServer, dict[str, int]]()


def model_fingerprint(endpoint: Endpoint) -> Json | None:
    """The file's checksum where we have the file; otherwise what the server says of its model."""
    if endpoint.model:
        found: Json = {"name": endpoint.model.path.name, "sha256": endpoint.model.sha256}
    else:
        found = {}
    if endpoint.command and "subjects.jev" in endpoint.command.argv:
        return found
    for route in ("/v1/models", "/health"):
        reply = endpoint.send("GET", route, headers=endpoint.authorization or {"Accept": "*/*"})
        try:
            body = parse_body(reply.body)
            if route == "/health":
                ((found["name"], found["sha256"]),) = body["model_files"].items()
            else:
                found.setdefault("name", str(body["data"][0]["id"]).rpartition("/")[2])
                found |= {key: body["data"][0]["meta"][key] for key in _FINGERPRINT}
        except (LookupError, TypeError, ValueError, AttributeError):
            continue
    return found or None


def require_same_model(path: Path, endpoint: Endpoint) -> None:
    recorded, current = read_header(path).get("model") or {}, model_fingerprint(endpoint) or {}
    keys = ["sha256"] if "sha256" in recorded and "sha256" in current else _FINGERPRINT
    for key in keys:
        if key in recorded and key in current and recorded[key] != current[key]:
            raise BadInput(
                f"{path} was recorded with another model: {recorded.get('name')} ({key} {recorded[key]}), not "
                f"{current.get('name')} ({current[key]}). Pass that one with --model, or record the trace again"
            )


def launch_line_of(path: Path, project: LaunchLine | None) -> LaunchLine | None:
    """The line that a trace was recorded under. Where that is not known, the project's stands in."""
    header = read_header(path)
    if not header.get("launch"):
        return project if str(header.get("recorded_on")).startswith(("url:", "import")) else None
    line = read_line(header["launch"], path.parent, f"{path}:1: launch")
    # A model may be kept elsewhere on this machine; its checksum tells whether it is the same.
    return replace(line, model=project.model) if project and project.model and not line.model_is_here else line


def server_for(engine: Engine, path: Path) -> LlamaServer:
    """A server as the trace's own was, on the same model."""
    spec = engine.host.spec
    line = None if engine.attached else launch_line_of(path, spec.main_line)
    if (
        spec.main_line
        and spec.former_line
        and (not line or line.model in ("", spec.main_line.model, spec.former_line.model))
    ):
        line = spec.main_line
    server = engine.server_under(line) if line else engine.server_like(context=longest_context(path))
    require_same_model(path, server.endpoint)
    return server


def longest_context(path: Path) -> int:
    """A context size that holds every exchange of the trace."""
    needed = 0
    for exchange in read_exchanges(path):
        if exchange.path != SYSTEMONE and exchange.status == 200:
            for said in recorded_choices(exchange).values():
                prompt = said.prompt_tokens if isinstance(said.prompt_tokens, int) else len(str(exchange.request))
                needed = max(
                    needed, prompt + len(f"{said.thought}{said.text}{said.tool_calls}".encode(errors="replace")) + 64
                )
    return max(2048, 1 << needed.bit_length())


def send(endpoint: Endpoint, exchange: Recorded, **fields: Any) -> Recorded:
    reply = endpoint.send("POST", exchange.path, exchange.request | fields)
    return Recorded(exchange.path, exchange.request, reply.status, parse_body(reply.body), exchange.where)


@contextmanager
def _at(exchange: Recorded) -> Iterator[None]:
    try:
        yield
    except Violation as violation:
        raise Violation.of(
            violation.failure, f"{exchange.place}: {violation}", {**violation.evidence, "drift": exchange.place}
        ) from None


def _raise_for(drifts: list[tuple[str, Drift]]) -> None:
    """The code stands for all of them, so that accepting these does not cover another."""
    if drifts:
        (place, first), more = drifts[0], f", and {len(drifts) - 1} more drifted" if drifts[1:] else ""
        facts = tag([(place, each.what, each.essence) for place, each in drifts])
        lead = f"{place}: {first.what}{more} [#{facts}]"
        lines = [f"{place}: {drift}" for place, drift in drifts]
        raise Violation(
            "\n".join([lead, *(lines if more else filter(None, [first.detail]))]),
            {"drift": place, "drifts": lines},
            code=f"drift: {facts}",
        )


def _same_status(old: Recorded, new: Recorded) -> bool:
    if new.status != old.status:
        raise Violation(
            f"the status is {new.status}, but {old.status} was recorded: {str(new.response)[:200]}",
            code=f"status-{new.status}",
        )
    return old.status == 200


def _overflowed(exchange: Recorded) -> bool:
    """Such a refusal depends on the recording server's context size, which a replay does not share."""
    return exchange.status != 200 and "exceed_context_size" in str(exchange.response)


def assert_generations_replay(server: LlamaServer, path: Path) -> Json:
    """Greedy replies must say the same, and sampled ones be of sound structure."""
    exchanges = (each for each in read_exchanges(path) if each.path != SYSTEMONE and not _overflowed(each))
    return replayed(Replay(server, reused=_reused_in_replay.setdefault(server, {})), exchanges, path.name)


def has_sampled(path: Path) -> bool:
    return any(map(is_sampled, read_exchanges(path)))


def assert_greedy_forms_replay(server: LlamaServer, path: Path, on_old: Json | None) -> Json:
    """Each sampled request is served at temperature 0, and says there what it did on OLD, where that is known."""
    run = Replay(server, makes_greedy=True, on_old=on_old)
    trial.current().evidence |= {"greedy": run.greedy, "compared_with_old": on_old is not None}
    return replayed(run, filter(is_sampled, read_exchanges(path)), path.name)


def replayed(run: Replay, exchanges: Iterator[Recorded], name: str) -> Json:
    running, kept = trial.current(), []
    for old in exchanges:
        running.exchanges.clear()
        with _at(old):
            if not run.take(old) and len(run.drifts) == 1:
                kept = list(running.exchanges)[:1]
    if run.drifts:  # the reproduction is of the first
        running.exchanges.clear()
        running.exchanges.extend(kept)
    _raise_for(run.drifts)
    counts = run.counts
    if not counts["replayed"]:
        raise Unsupported(f"{name} holds no exchange of llama-server that can be replayed")
    if not counts["compared"]:
        raise Inconclusive(f"{name} holds only refusals and errors, so no reply was compared")
    if counts["ties"] > max(FREE_TIES, counts["compared"] // 2):
        raise Inconclusive(
            f"{counts['ties']} of {counts['compared']} replies parted at a tie: too many to verify anything"
        )
    return counts


def assert_judgements_replay(endpoint: Endpoint, path: Path, tolerance: float) -> Json:
    sent, compared, drifts = 0, 0, []
    for old in read_exchanges(path):
        if old.path != SYSTEMONE:
            continue
        sent += 1
        with _at(old):
            new = send(endpoint, old)
        try:
            if _same_status(old, new):
                compared += 1
                with reading(new.response):
                    _compare_judgement(old.response, new.response, tolerance)
        except Violation as violation:
            drifts.append(
                (
                    old.place,
                    Drift("the judgement has changed", str(violation), re.sub(r"(?<=\.\d)\d+", "", str(violation))),
                )
            )
    _raise_for(drifts)
    if not sent:
        raise Unsupported(f"{path.name} holds no /v1/systemone exchange")
    if not compared:
        raise Inconclusive(f"{path.name} holds only refusals, so no judgement was compared")
    return {"replayed": sent, "compared": compared}


def _compare_judgement(was: Json, now: Json, tolerance: float) -> None:
    if "usage" in was and now.get("usage") != was["usage"]:
        raise Violation(f"usage is {now.get('usage')}, but {was['usage']} was recorded")
    for name, answer in was["answers"].items():
        got, expected = systemone.probabilities(now["answers"][name]), systemone.probabilities(answer)
        if not (gap := answer_gap(answer["type"], got, expected)) <= tolerance:
            raise Violation(f"question {name!r} gets {got}, but {expected} was recorded: {gap:.3f} nats apart")


def assert_runs_reuse_the_cache(server: LlamaServer, path: Path) -> list[list[int]]:
    """Where a prompt is an earlier one with more added, but for a closing cue, their common tokens must be reused."""
    plotted: list[list[int]] = []
    sent: Recorded | None = None
    for append in appends_in(server, path):
        first, second, shared = append.first, append.second, append.shared
        with _at(second):
            cached = _reused_in_replay.get(server, {}).get(second.where)
            if cached is None or cached < shared:  # other requests may have come between the two
                if sent is not first:
                    trial.current().exchanges.clear()
                    _same_status(first, send(server.endpoint, first, **_BRIEF))
                _same_status(second, new := send(server.endpoint, sent := second, **_BRIEF))
                with reading(new.response):
                    cached = read_reply(new.path, new.response).cached
            if len(plotted) < _MAX_PLOTTED:
                plotted.append([append.length, cached or 0])
            if cached is None or cached < shared:
                raise Violation(
                    f"cache_n is {cached}, but {shared} of {append.length} prompt tokens were already in the cache",
                    code="cache-not-reused",
                    size=shared - (cached or 0),
                    unit=TOKENS,
                )
    if not plotted:
        raise Unsupported(f"{path.name} holds no append-only run")
    return plotted
