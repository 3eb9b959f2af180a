"""A reply of /v1/chat/completions, plain or streamed, as one typed object."""

from dataclasses import dataclass
from typing import Any

from pinproof.errors import Violation
from pinproof.oracles.turns import Call, Turn, same_value, stream_fault
from pinproof.servers.clients.endpoint import reading


@dataclass(frozen=True)
class Answer:
    turn: Turn
    finish: str | None
    prompt_tokens: int = 0
    evaluated_tokens: int = 0
    generated: int = 0


def _require_assistant(role: object) -> None:
    """A client sends the message back as it is, under that role."""
    if role != "assistant":
        raise Violation(f"the reply's role is {role!r}, not the assistant's", code="wrong-role")


def read_answer(reply: Any) -> Answer:
    with reading(reply):
        choice, usage = reply["choices"][0], reply["usage"]
        message = choice["message"]
        _require_assistant(message["role"])
        calls = [
            Call.parsed(call["function"]["name"], call["function"]["arguments"], call.get("id") or "")
            for call in message.get("tool_calls") or ()
        ]
        turn = Turn((message["content"] or "") + "", (message.get("reasoning_content") or "") + "", tuple(calls))
        counts = usage["prompt_tokens"], reply["timings"]["prompt_n"], usage["completion_tokens"]
        return Answer(turn, choice["finish_reason"], *counts)


def read_stream(events: list[Any]) -> Answer:
    """The deltas, added up as OpenAI's clients add them."""
    texts = {"content": "", "reasoning_content": ""}
    calls: dict[int, dict[str, str]] = {}
    finish = None
    with reading(events):
        for choice in (choice for event in events for choice in event["choices"]):
            finish = choice.get("finish_reason") or finish
            _require_assistant(choice["delta"].get("role") or "assistant")
            for key in texts:
                texts[key] += choice["delta"].get(key) or ""
            for delta in choice["delta"].get("tool_calls") or ():
                call = calls.setdefault(delta["index"], {"name": "", "arguments": "", "id": ""})
                for key, piece in {"id": delta.get("id"), **delta.get("function", {})}.items():
                    call[key] += piece or ""
        made = [Call.parsed(call["name"], call["arguments"], call["id"]) for _, call in sorted(calls.items())]
    return Answer(Turn(texts["content"], texts["reasoning_content"], tuple(made)), finish)


def assert_adds_up(streamed: Answer, *, plain: Answer) -> None:
    __tracebackhide__ = True
    parts: dict[str, list[Any]] = {
        "calls": [[[call.name, call.arguments] for call in each.turn.calls] for each in (streamed, plain)],
        "thought": [streamed.turn.thought, plain.turn.thought],
        "content": [streamed.turn.content, plain.turn.content],
        "finish_reason": [streamed.finish, plain.finish],
    }
    for part, (one, other) in parts.items():
        if not same_value(one, other):
            raise Violation(
                f"the stream and the plain reply differ in {part}\nstream {one!r}\nplain  {other!r}",
                code=stream_fault(part, one, other),
            )
