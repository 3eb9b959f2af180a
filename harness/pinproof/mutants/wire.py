"""Faults in what llama-server and the proxy make of fields, flags and streams."""

import json
from collections.abc import Callable
from dataclasses import replace

from pinproof.config.targets import JEV, LLAMA
from pinproof.servers.faults.mutant import Forward, Mutant
from pinproof.servers.faults.tampering import Json, Maker, ignoring, on_refusals, on_replies, on_requests, relaunched
from pinproof.servers.relay import Request, Response, json_response
from pinproof.servers.runtime.instance import Command

_PARTED = r"token \d+ is|logprob of|reply counts"
_SHARES = "the probabilities are"


def _wire(
    name: str,
    catchers: dict[str, str],
    middleware: Maker | None = None,
    relaunch: Callable[[Command], Command] | None = None,
) -> Mutant:
    target = JEV.name if name.startswith("proxy-") else LLAMA.name
    patterns = {f"wire/*::test_{check}": reason for check, reason in catchers.items()}
    return Mutant(name, "wire", target, patterns, middleware=middleware, relaunch=relaunch)


def _samplers(*fields: str) -> dict[str, str]:
    return {f"sampler_gives*-{field}]": _SHARES for field in fields}


def _mistakes_the_prompt(body: Json) -> Json:
    """A list loses its order, and a warm prompt of tokens its last one."""
    prompt = body.get("prompt")
    if isinstance(prompt, list) and body.get("cache_prompt") and isinstance(prompt[-1], int):
        return body | {"prompt": [*prompt[:-2], prompt[-1] ^ 1, prompt[-2] ^ 1]}
    return body | {"prompt": prompt[::-1]} if isinstance(prompt, list) and isinstance(prompt[-1], str) else body


def _forgets_settings(body: Json) -> Json:
    """The temperature stays 1, and top_k 5, as they are in the checks' neutral request."""
    neutral = {"temperature": 1, "top_k": 5, "top_p": 1, "min_p": 0, "repeat_penalty": 1}
    dropped = ("dynatemp_range", "typical_p", "xtc_probability", "mirostat", "presence_penalty", "frequency_penalty")
    kept = {key: value for key, value in body.items() if key not in (*dropped, "dry_multiplier")}
    return kept | neutral | {"seed": 1} if "logit_bias" in body else body


def _stream_loses_a_piece(event: Json, request: Request) -> Json | None:
    first = event.get("tokens_predicted") == 1 and not event.get("stop")
    for choice in event.get("choices", ()):
        choice["delta"] = {key: value for key, value in choice["delta"].items() if key != "content"}
    return event | {"content": "", "completion_probabilities": []} if first else event


def _miscounts(reply: Json, request: Request) -> Json:
    if request.path == "/tokenize":
        reply["tokens"] = reply["tokens"][1:]
    elif request.path == "/props":
        settings = reply["default_generation_settings"]
        settings.get("params", settings)["top_k"] += 1
    elif "usage" in reply:
        reply["usage"]["prompt_tokens"] += 1
        del reply["usage"]["total_tokens"]
    elif "timings" in reply:
        reply["timings"]["cache_n"] *= 2
        for step in reply.get("completion_probabilities", ()):
            step["top_logprobs"].reverse()
    return reply


def _mangles_text(reply: Json, request: Request) -> Json:
    return (
        reply | {"content": reply["content"].encode("unicode_escape").decode().upper()}
        if reply.get("content")
        else reply
    )


def _cuts_the_prompt(body: Json) -> Json:
    return body | {"prompt": body["prompt"][:1000]} if isinstance(body.get("prompt"), list) else body


def _forgets_saved_and_counted(request: Request, forward: Forward) -> Response:
    if "action=restore" in request.path:
        return json_response({"n_restored": 0})
    if request.path == "/metrics":
        return Response({}, b"llamacpp:tokens_predicted_total 0\n")
    if "/slots" not in request.path and request.method == "POST" and "n_keep" in (body := request.json):
        request.body = json.dumps(body | {"n_keep": 0}).encode()
    return forward(request)


def _shifts_unasked(command: Command) -> Command:
    unguarded = relaunched({"--api-key": None, "--alias": None, "--temp": "2", "-ub": "16", "-fa": "off", "-md": None})
    argv = tuple("--context-shift" if word == "--no-context-shift" else word for word in unguarded(command).argv)
    return relaunched({"-ctk": "f16", "-ctv": "f16"})(replace(command, argv=argv))


def _misjudges(reply: Json, request: Request) -> Json:
    """Answers are sorted, and lean on the length of their id and on the client's name."""
    lean = 0.5 if "typesafe" in request.headers.get("User-Agent", "").lower() else 1
    for name, answer in reply.get("answers", {}).items():
        if "noul" in answer:
            answer["noul"] *= lean / len(name)
    return reply | {"answers": dict(sorted(reply["answers"].items()))} if "answers" in reply else reply | {"model": "x"}


def _strict(request: Request, forward: Forward) -> Response:
    return json_response({"detail": []}, 422) if request.body.startswith(b"\xef\xbb\xbf") else forward(request)


def _as_status(status: int) -> Callable[[Response], Response]:
    return lambda response: replace(response, status=status)


def _retries_unconstrained(request: Request, forward: Forward) -> Response:
    if (response := forward(request)).status != 400:
        return response
    request.body = json.dumps({key: value for key, value in request.json.items() if "grammar" not in key}).encode()
    return forward(request)


MUTANTS = [
    _wire(
        "server-ignores-fields",
        {
            **dict.fromkeys(("return_tokens*", "response_fields_selects", "n_indent*", "t_max_predict*"), "is ignored"),
            **dict.fromkeys(("id_slot*", "n_cmpl*", "n_cache_reuse*", "lora_is*", "stop_word_ends*"), "s ignored"),
            **dict.fromkeys(("timings_per_token*", "return_progress*"), "is ignored"),
            "ignore_eos*": "stopped after",
            "logit_bias*": "a bias on",
        },
        ignoring(
            *("return_tokens", "response_fields", "n_indent", "t_max_predict_ms", "id_slot", "n_cmpl", "n_cache_reuse"),
            *("lora", "stop", "timings_per_token", "return_progress", "ignore_eos", "logit_bias"),
        ),
    ),
    _wire(
        "server-writes-a-token-too-many",
        {"n_predict_is_kept": "tokens were generated"},
        on_requests(lambda body: body | {"n_predict": body.get("n_predict", -2) + 1}),
    ),
    _wire(
        "server-mistakes-the-prompt",
        {
            "prompt_may_be*": _PARTED,
            "several_prompts*": "the reply to",
            "prompt_that_is_wholly*": _PARTED,
        },
        on_requests(_mistakes_the_prompt),
    ),
    _wire(
        "server-forgets-between-conversations",
        {"interleaved*": "cost this one its cache"},
        on_requests(lambda body: body | {"cache_prompt": False}),
    ),
    _wire("server-blames-itself", {"bad_request*": "status is 500"}, on_refusals(_as_status(500))),
    _wire(
        "server-serves-what-it-refused",
        {"broken_*": "silently dropped", "word_trigger*": "silently dropped"},
        lambda: _retries_unconstrained,
    ),
    _wire("server-cuts-a-long-prompt", {"prompt_over_the_context*": "cut silently"}, on_requests(_cuts_the_prompt)),
    _wire(
        "server-drops-constraints",
        {
            **dict.fromkeys(("large_repetition*", "schema_*"), "silently dropped"),
            **dict.fromkeys(("grammar_*", "chat_response_format*", "control_token*"), "not enforced"),
            "each_kind_of_trigger*": "did not switch",
            "overlong*": "invalid UTF-8",
        },
        ignoring("grammar", "grammar_lazy", "grammar_triggers", "json_schema", "response_format"),
    ),
    _wire(
        "server-ignores-samplers",
        {
            "sampler_gives*": _SHARES,
            **dict.fromkeys(("frequency_penalty*", "dry_base*"), _SHARES),
            "mirostat_eta*": "changes nothing",
            "seed_decides*": "one text",
            "samples_follow*": "were drawn",
        },
        on_requests(_forgets_settings),
    ),
    _wire(
        "server-ignores-sampler-details",
        _samplers("repeat_last_n", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers", "min_keep"),
        on_requests(
            lambda body: (
                body
                | {
                    "repeat_last_n": 64,
                    "dry_allowed_length": 2,
                    "dry_penalty_last_n": 512,
                    "dry_sequence_breakers": ["\n"],
                    "min_keep": 0,
                }
            )
        ),
    ),
    _wire(
        "server-stream-loses-a-piece",
        {
            **dict.fromkeys(("stream_adds_up", "stream_releases*"), "adds up to|the stream is empty"),
            "streamed_tokens*": "not the plain reply's",
            "chat_stream*": "the stream says",
        },
        on_replies(_stream_loses_a_piece, plain=False),
    ),
    _wire("server-escapes-its-text", {"any_text_survives_generation": "came back as"}, on_replies(_mangles_text)),
    _wire(
        "server-misreports",
        {
            "any_text_survives_the_tokenizer": "is tokenized as",
            "flags_and_defaults": "/props says",
            "chat_is_completion*": "usage is",
            "response_fields": "total_tokens is missing",
            "cache_n_is_reported": "",
            "n_probs*": "the candidates are",
        },
        on_replies(_miscounts),
    ),
    _wire(
        "server-ignores-flags",
        {
            "api_key": "the right key",
            "alias": "is named",
            "defaults_for_requests": "gives",
            "batch_sizes": "gives",
            "flash_attention": "flash attention is",
            "cache_types": "cache takes",
            "draft_model_alone*": "nothing was drafted",
            "generation_ends*": "positions were left",
        },
        relaunch=_shifts_unasked,
    ),
    _wire("server-has-two-slots", {"context_and_slots": "gives 2 slots"}, relaunch=relaunched({"-np": "2"})),
    _wire(
        "server-forgets-what-it-keeps",
        {"slot_save_path": "cache_n is", "metrics": "counted", "context_shift*": "n_keep is"},
        lambda: _forgets_saved_and_counted,
    ),
    _wire(
        "proxy-gives-400-for-422",
        {"invalid_request*": "status is 400", "api_key_guards*": "routes answer", "jevcompat*": "422|401"},
        on_refusals(_as_status(400)),
    ),
    _wire(
        "proxy-misreports",
        {
            "answers_keep_their_order*": "the answers come as",
            "question_id*": "nats apart",
            "other_routes": "/health says",
            "official_sdk*": "nats apart",
        },
        on_replies(_misjudges),
    ),
    _wire("proxy-refuses-a-bom", {"limits_are_inclusive": "the statuses are"}, lambda: _strict),
]
