"""Faults under a user's launch line. The selftest brings a line of its own."""

from collections.abc import Callable

from pinproof.config.targets import LLAMA
from pinproof.servers.faults.mutant import Edit, Mutant
from pinproof.servers.faults.tampering import Json, Maker, ignoring, on_replies, on_requests, relaunched
from pinproof.servers.relay import Request
from pinproof.servers.runtime.instance import Command

_PARTED = r"token \d+ is|logprob of"


def _deployed(
    name: str,
    catchers: dict[str, str],
    middleware: Maker | None = None,
    relaunch: Callable[[Command], Command] | None = None,
    edits: tuple[Edit, ...] = (),
) -> Mutant:
    patterns = {f"deployment/*::test_{check}": reason for check, reason in catchers.items()}
    return Mutant(name, "deployment", LLAMA.name, patterns, edits, middleware, relaunch)


def _garbles_the_cache(body: Json) -> Json:
    prompt = body.get("prompt")
    if not (body.get("cache_prompt") and isinstance(prompt, list)):
        return body
    return body | {"prompt": [prompt[0], *(token ^ 1 if token < 127 else token for token in prompt[1:])][:1000]}


def _one_more_token(body: Json) -> Json:
    return body | {"max_tokens": body["max_tokens"] + 1} if body.get("max_tokens") else body


def _errs_in_batches(reply: Json, request: Request) -> Json:
    for step in reply.get("completion_probabilities", ()) if reply.get("tokens_predicted") == 1 else ():
        for rival in step["top_logprobs"]:
            rival["logprob"] -= 0.6
    return reply


def _without_settings(reply: Json, request: Request) -> Json:
    return {key: value for key, value in reply.items() if key != "generation_settings"}


MUTANTS = [
    _deployed("line-is-refused", {"line_starts": "under your launch line"}, relaunch=relaunched({"-np": "many"})),
    _deployed("line-gives-no-logprobs", {"line_gives*": "have logprobs"}, ignoring("n_probs")),
    _deployed("line-loses-its-sampler", {"line_sets*": "the line sets"}, relaunch=relaunched({"--temp": None})),
    _deployed("line-hides-its-settings", {"line_keeps*": "generation_settings"}, on_replies(_without_settings)),
    _deployed("line-errs-in-batches", {"noise_is*": "explains"}, on_replies(_errs_in_batches)),
    _deployed("line-drops-the-grammar", {"grammar_keeps*": "not enforced"}, ignoring("grammar")),
    _deployed("line-ignores-a-limit", {"scenario": "it asks for"}, on_requests(_one_more_token)),
    _deployed(
        "line-garbles-the-cache",
        {
            **dict.fromkeys(("cache_n_grows", "question_sees*"), f"{_PARTED}|cache_n is"),
            **dict.fromkeys(("slots_keep*", "speculation*"), _PARTED),
            "prompt_over*": "cut silently",
        },
        on_requests(_garbles_the_cache),
    ),
    _deployed(
        "client-yields-when-its-line-dies",
        {"killed_server*": "not the terminating RETURN"},
        edits=(
            Edit("llmos/cpu.py", '{"op": "RETURN", "args": {"result": "CPU', '{"op": "YIELD", "args": {"result": "CPU'),
        ),
    ),
]
