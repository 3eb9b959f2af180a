"""Faults so gross that no check which sends a request may stay green. They find checks that pass on nothing."""

from typing import Any

from pinproof.config.targets import IK, JEV, LLAMA
from pinproof.servers.faults.mutant import Die, Forward, Mutant
from pinproof.servers.faults.tampering import Maker, on_replies
from pinproof.servers.relay import Request, Response, json_response

_SUBSTANCE = {"content", "text", "reasoning_content", "thinking", "prompt", "grammar", "answers", "results", "tokens"}
_SUBSTANCE |= {"completion_probabilities", "logprobs", "tool_calls", "embedding", "output", "candidates"}


def _refuse(request: Request, forward: Forward) -> Response:
    refusal = {"error": {"code": 400, "message": "no", "type": "invalid_request_error"}}
    return json_response(refusal, 400) if request.method == "POST" else forward(request)


def _crash(request: Request, forward: Forward) -> Response:
    if request.method == "POST":
        raise Die
    return forward(request)


def _emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: type(item)() if key in _SUBSTANCE else _emptied(item) for key, item in value.items()}
    return list(map(_emptied, value)) if isinstance(value, list) else value


_FAULTS: dict[str, Maker] = {
    "refuses-all": lambda: _refuse,
    "answers-nothing": on_replies(lambda reply, request: _emptied(reply)),
    "always-crashes": lambda: _crash,
}
MUTANTS = [
    Mutant(f"{subject}-{name}", "fail_closed", kind.name, {"*": ""}, middleware=fault, blunt=True)
    for subject, kind in (("server", LLAMA), ("proxy", JEV), ("driver", IK))
    for name, fault in _FAULTS.items()
]
