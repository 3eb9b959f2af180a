"""The turns that every template is asked to carry. Each has one difficulty, so that a failure names it."""

from dataclasses import dataclass
from typing import Any

from pinproof.oracles.turns import Call, Json, Tool, Turn

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@dataclass(frozen=True)
class Case:
    turn: Turn
    tools: tuple[Tool, ...] = ()


def schema_of(value: Any) -> Json:
    if isinstance(value, dict):
        return object_schema({name: schema_of(each) for name, each in value.items()})
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0] if value else "")}
    return {"type": _TYPES[type(value)]}


def object_schema(properties: Json, required: list[str] | None = None) -> Json:
    """Some templates do not render a property that has no description."""
    described = {name: schema | {"description": "Any."} for name, schema in properties.items()}
    return {"type": "object", "properties": described, "required": list(properties) if required is None else required}


def calling(arguments: Json, schema: Json | None = None, name: str = "tide_table", **said: str) -> Case:
    return Case(Turn(calls=(Call(name, arguments),), **said), (Tool(name, schema or schema_of(arguments)),))


STRING, INTEGER = schema_of(""), schema_of(1)
OBAN = {"port": "Oban"}
TIDE = Tool("tide_table", schema_of(OBAN))
_OPTIONAL = object_schema({"days": INTEGER, "port": STRING, "unit": STRING}, required=["port"])
_CHOICES = {"days": {"anyOf": [INTEGER, {"type": "null"}]}, "port": {"type": "string", "enum": ["Oban", "Wick"]}}
_LONGER = Tool("tide_table-v2", schema_of({"days": 1}))

CASES = {
    "answer": Case(Turn("Noon")),
    "answer_with_markup": Case(Turn('High <b>tide</b>:\n\n  - "Øban" {1} [2] \\ 潮'), (TIDE,)),
    "thought": Case(Turn("Noon", "Check.")),
    "call": calling({"days": 2, "port": "Oban"}),
    "thought_and_call": calling(OBAN, thought="Look it up."),
    "answer_and_call": calling(OBAN, content="One moment."),
    "two_calls": Case(Turn(calls=(Call(_LONGER.name, {"days": 3}), Call(TIDE.name, OBAN))), (TIDE, _LONGER)),
    "no_arguments": calling({}),
    "nested": calling({"at": {"lat": -56.5, "tags": ["a", "b"]}, "days": [1, 2]}),
    "literals": calling({"high": True, "low": False}),
    "string_like_json": calling({"code": "123", "list": "[1]"}),
    "indented": calling({"code": "    x = 1"}),
    "lines": calling({"code": "a\n\n\tb\n"}),
    "quotes": calling({"text": 'say "it\'s" \\n é 潮 🌊'}),
    "empty_string": calling({"port": "", "unit": "m"}),
    "optional_first": calling({"days": 2, "port": "Oban"}, _OPTIONAL),
    "optional_left_out": calling({"port": "Oban", "unit": "m"}, _OPTIONAL),
    "choices": calling({"days": 2, "port": "Wick"}, object_schema(_CHOICES)),
}
