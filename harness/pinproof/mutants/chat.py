"""Faults in the chat routes of a real llama-server. Each edits a request or a reply, and the engine does the rest."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pinproof.servers.faults.mutant import Forward, Middleware, Mutant
from pinproof.servers.faults.tampering import ignoring, relaunched
from pinproof.servers.relay import Request, Response, json_response

Json = dict[str, Any]
_CHAT, _TEMPLATE, _COMPLETION = "/v1/chat/completions", "/apply-template", "/completion"
_CLIENT_ROUTES = (_CHAT, "/v1/responses", "/v1/messages")


class Refuse(Exception):
    """Raised by an edit, to answer with this status."""


def editing(
    *paths: str,
    request: Callable[[Json], object] = lambda body: None,
    reply: Callable[[Json, Any], object] = lambda body, reply: None,
) -> Callable[[], Middleware]:
    """Both edits work in place. `reply` gets the request too, and sees neither streams nor errors."""

    def middleware(incoming: Request, forward: Forward) -> Response:
        if incoming.path not in paths or not isinstance(body := incoming.json, dict):
            return forward(incoming)
        try:
            request(body)
            incoming.body = json.dumps(body).encode()
            response = forward(incoming)
            if response.stream or response.status != 200:
                return response
            reply(body, answer := response.json)
        except Refuse as refusal:
            return json_response({"error": {"code": refusal.args[0], "message": "planted"}}, refusal.args[0])
        return json_response(answer)

    return lambda: middleware


def _message(reply: Json) -> Json:
    return reply["choices"][0]["message"]


def _loses_a_delta() -> Middleware:
    def lines(response: Response) -> Iterator[bytes]:
        lost = False
        for line in b"".join(response.stream or ()).splitlines(keepends=True):
            if lost or not (lost := bool(re.search(rb'"(content|reasoning_content|arguments)":"[^"]', line))):
                yield line

    def middleware(request: Request, forward: Forward) -> Response:
        response = forward(request)
        return Response(response.headers, b"", stream=lines(response)) if response.stream else response

    return middleware


def _squeezes_arguments(body: Json, reply: Json) -> None:
    for call in _message(reply).get("tool_calls") or ():
        call["function"]["arguments"] = call["function"]["arguments"].encode("ascii", "replace").decode()


def _leaves_the_thought_in(body: Json, reply: Json) -> None:
    message = _message(reply)
    message["content"] = message.pop("reasoning_content", "") + (message["content"] or "")


def _repeats_a_call(body: Json, reply: Json) -> None:
    if body.get("parallel_tool_calls") is False:
        _message(reply)["tool_calls"] = _message(reply).get("tool_calls", []) * 2


def _loosens_tools(body: Json) -> None:
    """As a grammar would that knows neither enums nor the last letter of a name."""
    for tool in list(body.get("tools", ())):
        for schema in tool["function"]["parameters"]["properties"].values():
            schema.pop("enum", None)
        body["tools"].append(tool | {"function": tool["function"] | {"name": tool["function"]["name"][:-1] + "x"}})


def _takes_json_for_a_thought(body: Json, reply: Json) -> None:
    if "response_format" in body:
        _message(reply).update(reasoning_content=_message(reply)["content"], content="")


def _refuses_a_constrained_prefill(body: Json) -> None:
    if "response_format" in body and body["messages"][-1]["role"] == "assistant":
        raise Refuse(400)


def _thinks_on(body: Json, reply: Json) -> None:
    if "choices" in reply and len(thought := _message(reply).get("reasoning_content", "")) < 15:
        _message(reply)["reasoning_content"] = thought + " and so on, and so on"


def _overrules_the_launch_line(body: Json) -> None:
    for key, value in {"temperature": 0.8, "seed": 0}.items():
        body.setdefault(key, value)


def _refuses_broken_text(body: Json, reply: Json) -> None:
    if "choices" in reply:
        written, text = reply["usage"]["completion_tokens"], _message(reply)["content"]
    else:
        written, text = reply["tokens_predicted"] + 1, reply["content"]
    if "\ufffd" in text or written > len(text.encode()) + 1:
        raise Refuse(500)


def _refuses_null(body: Json) -> None:
    if None in body.values():
        raise Refuse(400)


def _confuses_images(only_cached: bool) -> Callable[[], Middleware]:
    def make() -> Middleware:
        seen: list[Json] = []

        def edit(body: Json) -> None:
            parts = body["messages"][0]["content"]
            if seen and (body["cache_prompt"] or not only_cached):
                parts[0] = seen[-1]
            seen.append(parts[0])

        return editing(_CHAT, request=edit)()

    return make


def _chat(name: str, middleware: Callable[[], Middleware], catchers: dict[str, str]) -> Mutant:
    patterns = {f"chat/*::test_{check}": reason for check, reason in catchers.items()}
    return Mutant(f"chat-{name}", "chat", "llama", patterns, middleware=middleware)


_STREAMED = ("turn_comes_back", "any_turn*", "tags_in*", "stream_adds_up*", "reasoning_format_none")
_UNTHOUGHT = {"chat_template_kwargs": {"enable_thinking": True}}

MUTANTS = [
    _chat("stream-loses-a-delta", _loses_a_delta, dict.fromkeys(_STREAMED, "stream and the plain reply differ")),
    _chat(
        "mangles-unicode-arguments",
        editing(_CHAT, reply=_squeezes_arguments),
        {"turn_comes_back[*ours*-quotes]": "argument's value is changed"},
    ),
    _chat(
        "leaves-the-thought-in-the-content",
        editing(_CHAT, reply=_leaves_the_thought_in),
        {"turn_comes_back[*ours*-thought*]": "thought is in the content"},
    ),
    _chat(
        "doubles-the-start-of-the-prompt",
        editing(_TEMPLATE, reply=lambda body, reply: reply.update(prompt=reply["prompt"][:4] + reply["prompt"])),
        {"prompt_is_the_templates": "is not the template's"},
    ),
    _chat(
        "loses-the-first-byte",
        editing(_COMPLETION, reply=lambda body, reply: reply.update(content=reply["content"][1:])),
        {"server_starts*": "the model writes"},
    ),
    _chat(
        "ignores-tool-choice",
        ignoring("tool_choice"),
        {
            "tool_choice_none": "but a call comes back",
            "tool_choice_required": "but no call",
            "tool_choice_by*": "named",
        },
    ),
    _chat(
        "drops-the-tools",
        ignoring("tools"),
        dict.fromkeys(("chat_completions", "responses", "messages"), "a call is lost")
        | {"required_call_on*": "not in the prompt"},
    ),
    _chat("repeats-a-call", editing(_CHAT, reply=_repeats_a_call), {"parallel_calls_off": "calls come back"}),
    _chat("loosens-tools", editing(_CHAT, request=_loosens_tools), {"model_cannot_break*": "not fit|not offered"}),
    _chat(
        "drops-response-format",
        ignoring("response_format"),
        {"response_format_holds": "does not fit", "typed_content": "ValidationError"},
    ),
    _chat("takes-json-for-a-thought", editing(_CHAT, reply=_takes_json_for_a_thought), {"json_written*": "thought"}),
    _chat(
        "refuses-a-constrained-prefill",
        editing(_CHAT, request=_refuses_a_constrained_prefill),
        {"prefill_beside*": "HTTP 400"},
    ),
    _chat(
        "always-thinks",
        editing(_CHAT, _TEMPLATE, request=lambda body: body.update(_UNTHOUGHT), reply=_thinks_on),
        {"thinking_is_switched_off": "still thinks", "reasoning_budget*": "a budget of 8 leaves"},
    ),
    _chat(
        "never-reuses",
        editing(_CHAT, _COMPLETION, request=lambda body: body.update(cache_prompt=False)),
        {"agent_loop*": "0 tokens were reused", "cache_reuse*": "cache_n is 0", "regeneration*": "cache_n is 0"},
    ),
    _chat(
        "overrules-the-launch-line",
        editing(_CHAT, _COMPLETION, request=_overrules_the_launch_line),
        {"sampler_setting*": "does not act as the field"},
    ),
    Mutant(
        "chat-drops-the-constraint-of-the-launch-line",
        "chat",
        "llama",
        {"chat/*::test_constraint_at_launch": "not enforced"},
        relaunch=relaunched(dict.fromkeys(("--grammar", "--grammar-file", "--json-schema", "--json-schema-file"))),
    ),
    _chat(
        "refuses-a-broken-character",
        editing(_CHAT, _COMPLETION, reply=_refuses_broken_text),
        {"reply_with_a_broken*": "HTTP 500", "prompt_that_ends*": "HTTP 500"},
    ),
    _chat("refuses-null", editing(*_CLIENT_ROUTES, request=_refuses_null), {"null_is_taken*": "is not taken"}),
    _chat(
        "tokenizes-only-ascii",
        editing("/tokenize", request=lambda body: body.update(content=re.sub(r"[^ -~]", "", body["content"]))),
        {"upstream_vocabulary": "get other ids", "text_comes_back*": "comes back as"},
    ),
    _chat("sees-one-image-only", _confuses_images(only_cached=False), {"image_reaches*": "the same prediction"}),
    _chat("caches-an-image-by-its-size", _confuses_images(only_cached=True), {"cache_does_not*": "after another"}),
]
