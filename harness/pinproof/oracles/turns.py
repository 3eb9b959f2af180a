"""What an assistant says in one turn, and how two turns differ."""

import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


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


def difference(got: Turn, wanted: Turn) -> str | None:
    """The first line names the kind of fault. Blank space around the content or the thought is not one."""
    if fault := _fault(got, wanted):
        return f"{fault}\ngot    {got}\nwanted {wanted}"
    return None


def _fault(got: Turn, wanted: Turn) -> str | None:
    content, thought = wanted.content.strip(), wanted.thought.strip()
    if thought and not got.thought.strip():
        return "the thought is in the content" if thought in got.content else "the thought is lost"
    if content and not got.content.strip():
        return "the content is in the thought" if content in got.thought else "the content is lost"
    if len(got.calls) != len(wanted.calls):
        return "a call is lost" if len(got.calls) < len(wanted.calls) else "a call is made up"
    for call, original in zip(got.calls, wanted.calls, strict=True):
        if fault := _call_fault(call, original):
            return fault
    if got.thought.strip() != thought:
        return "the thought is changed"
    return "the content is changed" if got.content.strip() != content else None


def _call_fault(got: Call, wanted: Call) -> str | None:
    if same_value([got.name, got.arguments], [wanted.name, wanted.arguments]):
        return None
    if got.name != wanted.name:
        return "a call names another tool"
    if not (isinstance(got.arguments, dict) and isinstance(wanted.arguments, dict)):
        return "the arguments are not a JSON object"
    for name, value in wanted.arguments.items():
        if name not in got.arguments:
            return "an argument is lost"
        if not same_value(found := got.arguments[name], value):
            if isinstance(found, str) and isinstance(value, str) and found.strip() == value.strip():
                return "an argument's white space is changed"
            return "an argument's value is changed" if type(found) is type(value) else "an argument's type is changed"
    return "an argument is made up"
