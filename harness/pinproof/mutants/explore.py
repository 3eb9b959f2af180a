"""Faults that only the general rules of `explore` and `router` see."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import replace

from pinproof.config.targets import LLAMA
from pinproof.servers.faults.mutant import Forward, Middleware, Mutant
from pinproof.servers.faults.tampering import Json, Maker, ignoring, on_replies, relaunched
from pinproof.servers.relay import Request, Response, json_response
from pinproof.servers.runtime.instance import Command

_A_FEW = ("scenario[llama-attention.plain.1-*", "scenario[llama-fields.2-*")


def _mutant(
    name: str,
    checks: tuple[str, ...],
    reason: str,
    middleware: Maker | None = None,
    relaunch: Callable[[Command], Command] | None = None,
) -> Mutant:
    folder = "router" if name.startswith("router-") else "explore"
    catchers = {f"{folder}/*::test_{check}": reason for check in checks}
    return Mutant(name, folder, LLAMA.name, catchers, middleware=middleware, relaunch=relaunch)


def _on(route: str, maker: Maker) -> Maker:
    def make() -> Middleware:
        inner = maker()
        return lambda request, forward: (
            inner(request, forward) if re.fullmatch(route, request.path) else forward(request)
        )

    return make


def _fails_streams(request: Request, forward: Forward) -> Response:
    is_streamed = isinstance(request.json, dict) and request.json.get("stream")
    return json_response({"error": {"code": 500, "message": "no streams"}}, 500) if is_streamed else forward(request)


def _lets_anyone_in(request: Request, forward: Forward) -> Response:
    response = forward(request)
    return json_response({"choices": []}) if response.status == 401 else response


def _zero_usage(event: Json, request: Request) -> Json:
    return event | {"usage": dict.fromkeys(event["usage"], 0)} if isinstance(event.get("usage"), dict) else event


def _miscounts(reply: Json, request: Request) -> Json:
    return (
        reply | {"timings": reply["timings"] | {"prompt_n": reply["timings"]["prompt_n"] + 1}}
        if "timings" in reply
        else reply
    )


def _rotates_inputs(request: Request, forward: Forward) -> Response:
    if isinstance(body := request.json, dict):
        lists = {
            name: [*body[name][1:], "fog"] for name in ("content", "input", "documents") if len(body.get(name, ())) > 1
        }
        request.body = json.dumps(body | lists).encode()
    return forward(request)


def _loses_the_end(field: str) -> Maker:
    return on_replies(lambda reply, request: reply | {field: reply[field][:-3]} if field in reply else reply)


def _keeps_the_start(reply: Json, request: Request) -> Json:
    is_control = "control" in reply.get("prompt", "")
    return reply if is_control else reply | {"prompt": reply.get("prompt", "")[:3]}


def _drops_calls(reply: Json, request: Request) -> Json:
    """But for the call of the control."""
    for choice in reply.get("choices", ()) if b"tide_table" not in request.body else ():
        choice.get("message", choice.get("delta", {})).pop("tool_calls", None)
    return reply


def _drifts() -> Middleware:
    count = itertools.count()

    def edit(reply: Json, request: Request) -> Json:
        error = next(count) % 2
        for rival in (each for step in reply.get("completion_probabilities", ()) for each in step["top_logprobs"]):
            rival["logprob"] -= error
        return (
            reply | {"embedding": [[each + error for each in reply["embedding"][0]]]} if "embedding" in reply else reply
        )

    return on_replies(edit)()


def _untyped(reply: Json, request: Request) -> Json:
    return {name: value for name, value in reply.items() if name not in ("id", "index", "created")}


def _misroutes(request: Request, forward: Forward) -> Response:
    request.body = re.sub(rb'"model": "(second|third|broken-\d+)"', b'"model": "first"', request.body)
    return forward(request)


def _stale_list(reply: Json, request: Request) -> Json:
    models = [each | {"status": {"value": "loaded"}} for each in reply.get("data", ())]
    return reply | {"data": models} if "data" in reply else reply


def _busy_and_awake(reply: Json, request: Request) -> Json:
    return reply | {name: value for name, value in (("is_processing", True), ("is_sleeping", False)) if name in reply}


def _always_autoloads(command: Command) -> Command:
    return replace(command, argv=tuple(word for word in command.argv if word != "--no-models-autoload"))


MUTANTS = [
    _mutant("streams-get-500", _A_FEW, "HTTP 500: no streams", lambda: _fails_streams),
    _mutant(
        "text-route-ignores-options",
        _A_FEW,
        "a plain server|grammar|stop word",
        _on("/v1/completions", ignoring("grammar", "stop", "seed", "temperature")),
    ),
    _mutant(
        "stream-usage-is-zero",
        (*_A_FEW, "scenario[*-sliding.draft.*"),
        "does not count its tokens",
        on_replies(_zero_usage, plain=False),
    ),
    _mutant(
        "evaluated-tokens-miscounted",
        ("scenario",),
        "evaluated tokens are not|/metrics has grown|and reuses|after a restore",
        on_replies(_miscounts),
    ),
    _mutant(
        "inputs-rotated", ("scenario[*.embeddings.*", "scenario[*.rerank.*"), "of its length", lambda: _rotates_inputs
    ),
    _mutant(
        "key-not-enforced-on-chat",
        ("key_guards_each_route",),
        "with a wrong key",
        _on("/v1/chat/completions", lambda: _lets_anyone_in),
    ),
    _mutant(
        "replies-lose-their-id",
        ("replies_fit_the_sdk_types",),
        "official client|wrong shape",
        _on("/v1/.*", on_replies(_untyped)),
    ),
    _mutant(
        "rendering-cut-short",
        ("jinja_program", "built_in_template"),
        "and Jinja2|the prompt is",
        _on("/apply-template", on_replies(_keeps_the_start)),
    ),
    _mutant("constraints-ignored", ("constraint",), "gets to write", ignoring("grammar", "json_schema")),
    _mutant("text-loses-its-end", ("tokenizer",), "comes back as", _on("/detokenize", _loses_the_end("content"))),
    _mutant("generated-calls-dropped", ("conversation",), "a call is lost", on_replies(_drops_calls)),
    _mutant("every-other-answer-drifts", ("family_variant",), "another answer", _drifts),
    _mutant(
        "router-misroutes",
        ("model_answers_as_a_plain_server", "least_recently*", "model_that_cannot*"),
        "a plain server|first, second|a broken model is served",
        lambda: _misroutes,
    ),
    _mutant(
        "router-lists-stale-states",
        ("list_is_what*", "model_whose_server*"),
        "is loaded before|only the model that answered",
        _on("(/v1)?/models", on_replies(_stale_list)),
    ),
    _mutant(
        "router-never-rests",
        ("model_sleeps*", "client_that_leaves*"),
        "let the model sleep|freed the slot",
        on_replies(_busy_and_awake),
    ),
    _mutant("router-always-autoloads", ("models_load_and*",), "is not refused", relaunch=_always_autoloads),
    _mutant(
        "router-has-no-limit", ("least_recently*",), "kept to its limit", relaunch=relaunched({"--models-max": "4"})
    ),
]
