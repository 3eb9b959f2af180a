"""Faults of a model family's code path, planted in front of a real llama-server."""

import json
from collections.abc import Callable
from itertools import count
from typing import Any

from pinproof.servers.faults.mutant import Forward, Middleware, Mutant
from pinproof.servers.relay import Request, Response, json_response

Json = dict[str, Any]
Tokens = list[int]
_PROMPT_FIELDS = {"/completion": "prompt", "/embedding": "content", "/generate": "prompt"}
# One family of each kind of memory: a plain cache, a window, and a recurrent state beside a cache.
_SAMPLE = ("llama", "gemma3", "lfm2")


def _on_prompts(edit: Callable[[list[Tokens], Json, Json], list[Tokens]]) -> Callable[[], Middleware]:
    """`edit` gets the prompts of a request, its body, and memory that lasts as long as the server."""

    def make() -> Middleware:
        memory: Json = {}

        def middleware(request: Request, forward: Forward) -> Response:
            memory["restored"] = memory.get("restored") or "action=restore" in request.path
            field = _PROMPT_FIELDS.get(request.path)
            if field and isinstance(given := (body := request.json).get(field), list) and given:
                several = isinstance(given[0], list)
                prompts = edit(given if several else [given], body, memory)
                request.body = json.dumps(body | {field: prompts if several else prompts[0]}).encode()
            return forward(request)

        return middleware

    return make


def _garbled(prompt: Tokens) -> Tokens:
    """Of the same length, and with the same start, so that the cache's counts stay right."""
    return [*prompt[:-3], prompt[-2], prompt[-1], prompt[-3]]


def _always(prompts: list[Tokens], body: Json, memory: Json) -> list[Tokens]:
    return list(map(_garbled, prompts))


def _when_resumed(prompts: list[Tokens], body: Json, memory: Json) -> list[Tokens]:
    return _always(prompts, body, memory) if body.get("cache_prompt") else prompts


def _after_a_restore(prompts: list[Tokens], body: Json, memory: Json) -> list[Tokens]:
    return _when_resumed(prompts, body, memory) if memory["restored"] else prompts


def _second_ends_as_the_first(prompts: list[Tokens], body: Json, memory: Json) -> list[Tokens]:
    return [prompts[0], *(prompt[:-8] + prompts[0][-8:] for prompt in prompts[1:])]


_DRIFT = count()


def _drifts() -> Middleware:
    """No two replies agree, whichever servers they come from, as when a kernel reads memory that nothing wrote."""

    def middleware(request: Request, forward: Forward) -> Response:
        response = forward(request)
        if request.path not in _PROMPT_FIELDS or response.stream or response.status != 200:
            return response
        replies, shift = response.json, 5.0 * (1 + next(_DRIFT))
        for reply in replies if isinstance(replies, list) else [replies]:
            for step in reply.get("completion_probabilities", ()):
                for candidate in step["top_logprobs"]:
                    candidate["logprob"] -= shift
            for vector in reply.get("embedding", ()):
                vector[0] += shift
        return json_response(replies)

    return middleware


def _mutant(name: str, middleware: Callable[[], Middleware], catchers: dict[str, str], target: str = "llama") -> Mutant:
    patterns = {f"architectures/*::test_{pattern}": reason for pattern, reason in catchers.items()}
    return Mutant(name, "architectures", target, patterns, middleware=middleware)


def _on_the_sample(check: str, reason: str) -> dict[str, str]:
    return {f"{check}[llama-{family}]": reason for family in _SAMPLE}


MUTANTS = [
    _mutant("family-reads-unset-memory", _drifts, {"*": r"(is|are) not .* apart"}),
    _mutant(
        "family-is-consistently-wrong",
        _on_prompts(_always),
        _on_the_sample("logprobs_are_golden", "not the golden") | {"vectors_are_golden[llama-bert]": "not the golden"},
    ),
    _mutant("ik-family-is-consistently-wrong", _on_prompts(_always), {"ik_*": "not the golden"}, target="ik"),
    _mutant(
        "family-resumes-wrongly",
        _on_prompts(_when_resumed),
        _on_the_sample("append_is_cold", "after an append") | _on_the_sample("roll_back_is_cold", "after a roll back"),
    ),
    _mutant(
        "family-restores-wrongly",
        _on_prompts(_after_a_restore),
        _on_the_sample("restored_slot_is_cold", "after a restore"),
    ),
    _mutant(
        "family-mixes-two-sequences",
        _on_prompts(_second_ends_as_the_first),
        _on_the_sample("batch_is_cold", "in a batch of two") | {"batch_is_alone[llama-bert]": "in a batch of two"},
    ),
]
