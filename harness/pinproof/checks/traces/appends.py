"""Finds the recorded requests whose prompt is an earlier one with more added."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinproof.checks.traces.generations import recorded_choices
from pinproof.checks.traces.replies import Said
from pinproof.checks.traces.store import CHAT, COMPLETION, MESSAGES, RESPONSES, TEXT, Recorded, read_exchanges
from pinproof.oracles.prediction import common_prefix
from pinproof.servers.clients.llama import LlamaServer

ROUTES = (COMPLETION, TEXT, CHAT, MESSAGES, RESPONSES)
_TURNS = {MESSAGES: "messages", RESPONSES: "input"}  # the server does not show the prompts of these routes
_PREAMBLE = ("system", "instructions", "tools")
_LOOK_BACK = 16  # conversations take turns on a server with several slots


@dataclass(frozen=True)
class Append:
    first: Recorded
    second: Recorded
    shared: int  # tokens that must be reused
    length: int  # of the second prompt


@dataclass(frozen=True)
class _Prompt:
    exchange: Recorded
    said: Said
    tokens: list[int]
    turns: list[Any]


def _tokens(server: LlamaServer, exchange: Recorded) -> list[int]:
    prompt = exchange.request.get("prompt")
    if exchange.path == CHAT:
        reply = server.endpoint.send("POST", "/apply-template", exchange.request)
        prompt = reply.json().get("prompt") if reply.status == 200 else None
    if isinstance(prompt, str):
        return server.tokenize(prompt, start=True)
    return prompt if isinstance(prompt, list) and all(type(token) is int for token in prompt) else []


def _unmarked(value: Any) -> Any:
    """Anthropic's clients move `cache_control` to the newest turn."""
    if isinstance(value, dict):
        return {key: _unmarked(each) for key, each in value.items() if key != "cache_control"}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


def _prompt_of(server: LlamaServer, exchange: Recorded) -> _Prompt:
    said, request = next(iter(recorded_choices(exchange).values()), Said()), exchange.request
    if exchange.path not in _TURNS:
        return _Prompt(exchange, said, _tokens(server, exchange), [])
    turns = request.get(_TURNS[exchange.path])
    turns = turns if isinstance(turns, list) else [{"role": "user", "content": turns}]
    return _Prompt(exchange, said, [], _unmarked([[exchange.path, *map(request.get, _PREAMBLE)], *turns]))


def _append(before: _Prompt, after: _Prompt, in_a_row: bool) -> Append | None:
    """Unless the tokens of two requests in a row show it, no more is asked than the recording server reused."""
    recorded = after.said.cached or 0
    if after.turns:
        was, now = before.said.prompt_tokens or 0, after.said.prompt_tokens or 0
        shared = min(was, recorded) if before.turns and after.turns[: len(before.turns)] == before.turns else 0
    else:
        was, now, shared = len(before.tokens), len(after.tokens), common_prefix(before.tokens, after.tokens)
        shared = shared if in_a_row or recorded >= shared else 0
    return Append(before.exchange, after.exchange, shared, now) if now > was and shared > was // 2 else None


def appends_in(server: LlamaServer, path: Path) -> Iterator[Append]:
    recent = deque[_Prompt](maxlen=_LOOK_BACK)
    for exchange in read_exchanges(path):
        if exchange.path in ROUTES and exchange.status == 200:
            prompt = _prompt_of(server, exchange)
            found = [each for age, before in enumerate(recent) if (each := _append(before, prompt, age == 0))]
            if found and exchange.request.get("cache_prompt") is not False:
                yield max(found, key=lambda each: each.shared)
            recent.appendleft(prompt)
