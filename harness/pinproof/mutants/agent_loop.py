"""Faults that break the grammar, cache and fail-closed promises of a loop of tool calls."""

from pinproof.config.targets import LLAMA
from pinproof.servers.faults.mutant import Forward, Mutant
from pinproof.servers.faults.tampering import Json, Maker, on_requests
from pinproof.servers.relay import Request, Response, json_response


def _looped(name: str, promise: str, check: str, reason: str, middleware: Maker) -> Mutant:
    catchers = {f"grammar/test_agent_loop.py::test_{check}": reason}
    return Mutant(f"loop-{name}", promise, LLAMA.name, catchers, middleware=middleware)


def _takes_any_result(body: Json) -> Json:
    for function in (tool["function"] for tool in body.get("tools", ())):
        if function["name"] == "finish":
            function["parameters"] = {"type": "object", "properties": {"result": {"type": ["string", "null"]}}}
    return body


def _completes_a_cut_call(request: Request, forward: Forward) -> Response:
    """As a parser would that closes whatever is open."""
    response = forward(request)
    if response.status != 200 or response.stream or request.path != "/v1/chat/completions":
        return response
    reply = response.json
    for choice in reply["choices"]:
        if choice["finish_reason"] == "length":
            choice["finish_reason"] = "tool_calls"
    return json_response(reply)


MUTANTS = [
    _looped("takes-any-result", "grammar", "final_call*", "the task ends with", on_requests(_takes_any_result)),
    _looped(
        "evaluates-all-again",
        "cache",
        "only_the_new_turns*",
        "evaluated again",
        on_requests(lambda body: body | {"cache_prompt": False}),
    ),
    _looped("completes-a-cut-call", "fail_closed", "call_that_is_cut*", "half a call", lambda: _completes_a_cut_call),
]
