"""Sends recorded requests again and judges the replies. Memory stays flat however long the trace is."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from pinproof.clients.endpoint import Endpoint, reading
from pinproof.clients.journal import journal
from pinproof.clients.llama import LlamaServer
from pinproof.errors import BadInput, Inconclusive, Unsupported, Violation
from pinproof.oracles import systemone
from pinproof.oracles.prediction import FREE_TIES, common_prefix
from pinproof.traces.capture import parse_body
from pinproof.traces.replies import Said, is_greedy, read_reply
from pinproof.traces.store import CHAT, COMPLETION, SYSTEMONE, Json, Recorded, read_exchanges, read_header

_FINGERPRINT = ("n_vocab", "n_embd", "n_ctx_train", "n_params", "size")
_RIVALS = 20
_MAX_PLOTTED = 200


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


def longest_context(path: Path) -> int:
    """A context size that holds every exchange of the trace."""
    needed = 0
    for exchange in read_exchanges(path):
        if exchange.path != SYSTEMONE and exchange.status == 200:
            said = _recorded(exchange)
            prompt = said.prompt_tokens or len(str(exchange.request.get("messages") or exchange.request.get("prompt")))
            needed = max(needed, prompt + len(said.text.encode(errors="replace")) + 64)
    return max(2048, 1 << needed.bit_length())


def _recorded(exchange: Recorded) -> Said:
    try:
        return read_reply(exchange.path, exchange.response)
    except (LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"{exchange.where}: the response is not a reply from {exchange.path} ({error!r})") from None


def send(endpoint: Endpoint, exchange: Recorded, **fields: Any) -> Recorded:
    reply = endpoint.send("POST", exchange.path, exchange.request | fields)
    return Recorded(exchange.path, exchange.request, reply.status, parse_body(reply.body), exchange.where)


@contextmanager
def _at(exchange: Recorded) -> Iterator[None]:
    try:
        yield
    except Violation as violation:
        place = exchange.where.rpartition("/")[2]
        raise Violation(f"{place}: {violation}", {**violation.evidence, "drift": place}) from None


def _same_status(old: Recorded, new: Recorded) -> bool:
    if new.status != old.status:
        raise Violation(f"the status is {new.status}, but {old.status} was recorded: {str(new.response)[:200]}")
    return old.status == 200


def _overflowed(exchange: Recorded) -> bool:
    """Such a refusal depends on the recording server's context size, which a replay does not share."""
    return exchange.status != 200 and "exceed_context_size" in str(exchange.response)


def assert_generations_replay(server: LlamaServer, path: Path) -> Json:
    """Greedy replies must say the same; sampled ones are held to their status and prompt length."""
    counts = {"replayed": 0, "compared": 0, "ties": 0, "characters": 0}
    for old in read_exchanges(path):
        if old.path == SYSTEMONE or _overflowed(old):
            continue
        journal.exchanges.clear()
        counts["replayed"] += 1
        with _at(old):
            if _same_status(old, new := send(server.endpoint, old)):
                _compare_generation(server, old, new, counts)
    if not counts["replayed"]:
        raise Unsupported(f"{path.name} holds no /completion or chat exchange")
    if counts["ties"] > max(FREE_TIES, counts["compared"] // 2):
        raise Inconclusive(
            f"{counts['ties']} of {counts['compared']} replies parted at a tie: too many to verify anything"
        )
    return counts


def _compare_generation(server: LlamaServer, old: Recorded, new: Recorded, counts: dict[str, int]) -> None:
    was = _recorded(old)
    with reading(new.response):
        now = read_reply(new.path, new.response)
    if was.prompt_tokens is not None and now.prompt_tokens != was.prompt_tokens:
        raise Violation(f"the prompt takes {now.prompt_tokens} tokens, but took {was.prompt_tokens} when recorded")
    if not is_greedy(old.request):
        return
    counts["compared"] += 1
    counts["characters"] += (agreed := common_prefix(now.text, was.text))
    if now.text != was.text:
        margin = _margin_at_parting(server, old, was.text)
        change = f"at character {agreed} the reply goes on {now.text[agreed:][:40]!r}, not {was.text[agreed:][:40]!r}"
        if margin is None or margin >= server.tolerance:
            lead = "which is no near-tie" if margin is None else f"with a lead of {margin:.3f} nats"
            raise Violation(f"{change}, {lead} (a tie is under {server.tolerance:g})")
        counts["ties"] += 1
        journal.note_rounding(f"{old.where.rpartition('/')[2]}: {change}, at a margin of {margin:.4f} nats")
    elif (now.stop, now.tool_calls) != (was.stop or now.stop, was.tool_calls):
        raise Violation(
            f"the reply ends with {now.stop} {now.tool_calls}, but {was.stop} {was.tool_calls} was recorded"
        )


def _margin_at_parting(server: LlamaServer, old: Recorded, recorded: str) -> float | None:
    """Ask again with logprobs: where the reply leaves the recording, how far behind is the token that stays on it?"""
    rivals = {"logprobs": True, "top_logprobs": _RIVALS} if old.path == CHAT else {"n_probs": _RIVALS}
    again = send(server.endpoint, old, **rivals, stream=False, stream_options=None, post_sampling_probs=False)
    if again.status != 200:
        return None
    with reading(again.response):
        said = read_reply(old.path, server.translated(again.response))
        rest, closest = recorded.encode(errors="replace"), None
        for step in said.steps:
            piece, ranked = bytes(step["bytes"]), step["top_logprobs"]
            staying = [
                abs(step["logprob"] - rival["logprob"])
                for rival in ranked
                if rival["id"] != step["id"]
                and (rest.startswith(bytes(rival["bytes"])) if rival["bytes"] else not rest)
            ]
            if not rest.startswith(piece) or (rest and not piece):
                return min(staying, default=None)
            if len(ranked) > 1:
                lead = ranked[0]["logprob"] - ranked[1]["logprob"]
                closest = lead if closest is None else min(closest, lead)
            rest = rest[len(piece) :]
        # This time it kept to the recording, which is rounding only if some step was close.
        return closest if said.text == recorded else None


def assert_judgements_replay(endpoint: Endpoint, path: Path, tolerance: float) -> Json:
    replayed = 0
    for old in read_exchanges(path):
        if old.path != SYSTEMONE:
            continue
        journal.exchanges.clear()
        replayed += 1
        with _at(old):
            if _same_status(old, new := send(endpoint, old)):
                with reading(new.response):
                    _compare_judgement(old.response, new.response, tolerance)
    if not replayed:
        raise Unsupported(f"{path.name} holds no /v1/systemone exchange")
    return {"replayed": replayed}


def _compare_judgement(was: Json, now: Json, tolerance: float) -> None:
    if "usage" in was and now.get("usage") != was["usage"]:
        raise Violation(f"usage is {now.get('usage')}, but {was['usage']} was recorded")
    for name, answer in was["answers"].items():
        got, expected = systemone.probabilities(now["answers"][name]), systemone.probabilities(answer)
        if not (gap := systemone.distance(answer["type"], got, expected)) <= tolerance:
            raise Violation(f"question {name!r} gets {got}, but {expected} was recorded: {gap:.3f} nats apart")


def _prompt_tokens(server: LlamaServer, exchange: Recorded) -> list[int] | None:
    prompt = exchange.request.get("prompt")
    if exchange.path == CHAT:
        reply = server.endpoint.send("POST", "/apply-template", exchange.request)
        prompt = reply.json().get("prompt") if reply.status == 200 else None
    if isinstance(prompt, str):
        return server.tokenize(prompt, start=True)
    return prompt if isinstance(prompt, list) and all(type(token) is int for token in prompt) else None


def assert_runs_reuse_the_cache(server: LlamaServer, path: Path) -> list[list[int]]:
    """Where a prompt is the one before with more added, but for a closing cue, their common tokens must be reused."""
    usable = (
        (exchange, _prompt_tokens(server, exchange))
        for exchange in read_exchanges(path)
        if exchange.path in (COMPLETION, CHAT) and exchange.status == 200
    )
    plotted: list[list[int]] = []
    sent: Recorded | None = None
    for (first, before), (second, after) in pairwise(usable):
        shared = common_prefix(before, after) if before and after else 0
        grew = before and after and len(after) > len(before) and shared > len(before) // 2
        if not grew or not after or second.request.get("cache_prompt") is False:
            continue
        with _at(second):
            if sent is not first:
                journal.exchanges.clear()
                _same_status(first, send(server.endpoint, first))
            _same_status(second, new := send(server.endpoint, sent := second))
            with reading(new.response):
                cached = read_reply(new.path, new.response).cached
            if len(plotted) < _MAX_PLOTTED:
                plotted.append([len(after), cached or 0])
            if cached is None or cached < shared:
                raise Violation(
                    f"cache_n is {cached}, but {shared} of {len(after)} prompt tokens were already in the cache"
                )
    if not plotted:
        raise Unsupported(f"{path.name} holds no append-only run")
    return plotted
