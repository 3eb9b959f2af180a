"""What an assistant says in one turn, and how two turns differ."""

import json
from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import Violation

Json = dict[str, Any]
_FAULTS = {
    "thought-in-content": "the thought is in the content",
    "thought-lost": "the thought is lost",
    "thought-changed": "the thought is changed",
    "content-in-thought": "the content is in the thought",
    "content-lost": "the content is lost",
    "content-changed": "the content is changed",
    "call-lost": "a call is lost",
    "call-made-up": "a call is made up",
    "other-tool": "a call names another tool",
    "arguments-not-an-object": "the arguments are not a JSON object",
    "argument-lost": "an argument is lost",
    "argument-made-up": "an argument is made up",
    "argument-space-changed": "an argument's white space is changed",
    "argument-value-changed": "an argument's value is changed",
    "argument-type-changed": "an argument's type is changed",
}


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: Json

    @property
    def wire(self) -> Json:
        function = {"name": self.name, "description": "Does one job.", "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any  # an object, or the text that a server gave if that is not JSON
    id: str = field(default="", compare=False)

    @classmethod
    def parsed(cls, name: str, text: str, id: str = "") -> "Call":
        try:
            return cls(name, json.loads(text), id)
        except ValueError:
            return cls(name, text + "", id)


@dataclass(frozen=True)
class Turn:
    content: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()


def same_value(one: Any, other: Any) -> bool:
    """As JSON values: 1 is 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def stream_fault(part: str, streamed: Any, plain: Any) -> str:
    """The code of a part in which a stream and the plain reply differ."""
    longer = "longer" if len(streamed or "") > len(plain or "") else "no longer"
    return f"stream-differs: {part} " + (
        longer if streamed and plain else "only streamed" if streamed else "only plain"
    )


def assert_same_turn(got: Turn, wanted: Turn) -> None:
    """Blank space around the content or the thought is no fault."""
    __tracebackhide__ = True
    if code := _fault(got, wanted):
        raise Violation(f"{_FAULTS[code]}\ngot    {got}\nwanted {wanted}", code=code)


def _fault(got: Turn, wanted: Turn) -> str | None:
    content, thought = wanted.content.strip(), wanted.thought.strip()
    if thought and not got.thought.strip():
        return "thought-in-content" if thought in got.content else "thought-lost"
    if content and not got.content.strip():
        return "content-in-thought" if content in got.thought else "content-lost"
    if len(got.calls) != len(wanted.calls):
        return "call-lost" if len(got.calls) < len(wanted.calls) else "call-made-up"
    for call, original in zip(got.calls, wanted.calls, strict=True):
        if fault := _call_fault(call, original):
            return fault
    if got.thought.strip() != thought:
        return "thought-changed"
    return "content-changed" if got.content.strip() != content else None


def _call_fault(got: Call, wanted: Call) -> str | None:
    if same_value([got.name, got.arguments], [wanted.name, wanted.arguments]):
        return None
    if got.name != wanted.name:
        return "other-tool"
    if not (isinstance(got.arguments, dict) and isinstance(wanted.arguments, dict)):
        return "arguments-not-an-object"
    for name, value in wanted.arguments.items():
        if name not in got.arguments:
            return "argument-lost"
        if not same_value(found := got.arguments[name], value):
            if isinstance(found, str) and isinstance(value, str) and found.strip() == value.strip():
                return "argument-space-changed"
            return "argument-value-changed" if type(found) is type(value) else "argument-type-changed"
    return "argument-made-up"
