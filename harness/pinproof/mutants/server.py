"""Faults in front of a real llama-server. Each edits a request or a reply, and the engine does the rest."""

import json
from collections.abc import Callable
from typing import Any

from pinproof.oracles.prediction import common_prefix
from pinproof.servers.faults.mutant import Forward, Middleware, Mutant
from pinproof.servers.relay import Request, Response, json_response

Json = dict[str, Any]
Send = Callable[[Json], Json]
Fault = Callable[[Json, Send, Json], Json]  # the request, a way to the engine, and memory that lasts
_PARTED = r"token \d+ is|logprob of|stopped after|has drifted|reply counts"


class _PassOn(Exception):
    """A stream or an error, which goes back as it is."""


def _on_completions(fault: Fault) -> Callable[[], Middleware]:
    def make() -> Middleware:
        memory: Json = {}

        def middleware(request: Request, forward: Forward) -> Response:
            def send(body: Json) -> Json:
                request.body = json.dumps(body).encode()
                response = forward(request)
                if response.stream or response.status != 200:
                    raise _PassOn(response)
                return response.json

            if request.path != "/completion" or not isinstance(request.json.get("prompt"), str | list):
                return forward(request)
            try:
                return json_response(fault(request.json, send, memory))
            except _PassOn as passed:
                return passed.args[0]

        return middleware

    return make


def _without(*prefixes: str) -> Fault:
    return lambda body, send, _: send({key: value for key, value in body.items() if not key.startswith(prefixes)})


def _forcing(**fields: Any) -> Fault:
    return lambda body, send, _: send(body | fields)


def _counts_one_too_many(body: Json, send: Send, memory: Json) -> Json:
    reply = send(body)
    reply["timings"]["cache_n"] = reply["tokens_evaluated"] - reply["timings"]["prompt_n"] + 1
    return reply


def _keeps_stale_cells(body: Json, send: Send, memory: Json) -> Json:
    """What the last prompt had just after the common prefix stays in place of the new tokens."""
    prompt, before = body["prompt"], memory.get("prompt", ())
    memory["prompt"] = prompt
    if body.get("cache_prompt") and type(prompt) is type(before):
        start, end = common_prefix(prompt, before), min(len(before), len(prompt) - 1)
        body["prompt"] = prompt[:start] + before[start:end] + prompt[max(start, end) :]
    return send(body)


def _leaks_options(body: Json, send: Send, memory: Json) -> Json:
    memory |= {key: body[key] for key in ("logit_bias", "repeat_penalty") if key in body}
    return send(memory | body)


def _loses_half_the_prompt(body: Json, send: Send, memory: Json) -> Json:
    """Warm and cold alike, so only the reference can tell."""
    prompt = body["prompt"]
    return send(body | {"prompt": [prompt[0], *[prompt[0]] * (len(prompt) // 2), *prompt[1 + len(prompt) // 2 :]]})


def _when_drafted(damage: Callable[[Json], None]) -> Fault:
    def fault(body: Json, send: Send, memory: Json) -> Json:
        reply = send(body)
        for each in reply if isinstance(reply, list) else [reply]:
            if each["timings"].get("draft_n"):
                damage(each)
        return reply

    return fault


def _keep_a_rejected_draft(reply: Json) -> None:
    reply["tokens"][len(reply["tokens"]) // 2] ^= 1


def _overshoot(reply: Json) -> None:
    reply["tokens"].append(reply["tokens"][-1])
    reply["tokens_predicted"] += 1


def _never_drafts(body: Json, send: Send, memory: Json) -> Json:
    reply = send(body)
    reply["timings"] |= {"draft_n": 0, "draft_n_accepted": 0}
    return reply


def _server(name: str, promise: str, fault: Fault, catchers: dict[str, str]) -> Mutant:
    patterns = {f"{promise}/{pattern}": reason for pattern, reason in catchers.items()}
    return Mutant(name, promise, "llama", patterns, middleware=_on_completions(fault))


MUTANTS = [
    _server(
        "server-drops-the-grammar",
        "grammar",
        _without("grammar", "json_schema"),
        {
            "test_enforcement.py::*": "not enforced|drifted|silently dropped",
            "test_schemas.py::*[llama*]": "not enforced",
        },
    ),
    _server(
        "server-never-fires-a-trigger",
        "grammar",
        _forcing(grammar_triggers=[{"type": 2, "value": "never"}]),
        {"test_enforcement.py::*[llama-lazy]": "not enforced"},
    ),
    _server(
        "server-makes-lazy-eager",
        "grammar",
        _without("grammar_"),
        {"*::test_return_is_never_empty[llama-lazy]": "did not wait"},
    ),
    _server(
        "server-never-reuses",
        "cache",
        _forcing(cache_prompt=False),
        {
            "test_append_only.py::*": r"cache_n is 0",
            "test_histories.py::test_concurrent*": "cache_n is 0",
            "*::test_cache_n_grows_with_the_trace": "cache_n is 0",
        },
    ),
    _server(
        "server-caches-only-when-asked",
        "cache",
        lambda body, send, _: send({"cache_prompt": False} | body),
        {"*::test_cache_is_on_by_default*": "cache_n is 0"},
    ),
    _server(
        "server-ignores-cache-prompt-false",
        "cache",
        _forcing(cache_prompt=True),
        {"*::test_cache_prompt_false_reuses_nothing": "only 0 of"},
    ),
    _server(
        "server-cache-n-off-by-one",
        "cache",
        _counts_one_too_many,
        {"*::test_cache_n_grows[llama-attention]": "were evaluated", "*::test_closing_cue*": "could be reused"},
    ),
    _server("server-keeps-stale-cells", "cache", _keeps_stale_cells, {"*::test_any_history*": _PARTED}),
    _server("server-leaks-options", "cache", _leaks_options, {"*::test_options_end_with_their_request": _PARTED}),
    _server(
        "server-is-consistently-wrong", "cache", _loses_half_the_prompt, {"test_reference.py::*": f"{_PARTED}|cache_n"}
    ),
    _server(
        "server-keeps-a-rejected-draft", "mtp", _when_drafted(_keep_a_rejected_draft), {"test_server.py::*": _PARTED}
    ),
    _server(
        "server-drafts-past-the-limit", "mtp", _when_drafted(_overshoot), {"*::test_token_limit*": "stopped after"}
    ),
    _server(
        "server-never-drafts", "mtp", _never_drafts, {"*::test_output_is_greedy[llama-*]": "no draft was accepted"}
    ),
    _server(
        "server-keeps-the-last-question",
        "rollback",
        _keeps_stale_cells,
        {"*::test_question_sees*": f"{_PARTED}|cache_n"},
    ),
]
