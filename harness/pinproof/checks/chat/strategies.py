"""Tools of any shape, with calls that fit them.

White space at the ends of a string and arguments out of order have cases of their own in cases.py. Builds fail those,
and drawing them here would hide every other fault behind the listed one.
"""

from typing import Any

from hypothesis import strategies as st

from pinproof.checks.chat.cases import Case, object_schema
from pinproof.oracles.turns import Call, Json, Tool, Turn

Typed = tuple[Json, Any]  # a schema, and a value that fits it
_PIECES = ["a", "Zz", "7", " ", "  ", "\n", "\t", '"', "'", "\\", "\\n", "é", "潮", "🌊", "{", "}", "[", ",", "<", "&"]
_NAMES = ["port", "days", "max_depth", "x", "name", "type", "Unit2"]


def _texts(pieces: list[str], first: str = "a") -> st.SearchStrategy[str]:
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=6).map(lambda drawn: f"{first}{''.join(drawn)}z")


def _scalars(tags: list[str]) -> st.SearchStrategy[Typed]:
    def typed(schema: Json, values: st.SearchStrategy[Any]) -> st.SearchStrategy[Typed]:
        return st.tuples(st.just(schema), values)

    return st.one_of(
        typed({"type": "string"}, _texts(_PIECES + tags)),
        typed({"type": "string"}, st.sampled_from(["12", "true", "null", "[]", '{"a": 1}'])),
        typed({"type": "integer"}, st.integers(-(2**40), 2**40)),
        typed({"type": "integer", "minimum": -3, "maximum": 40}, st.integers(-3, 40)),
        typed({"type": "number"}, st.integers(-999, 999).map(lambda eighths: eighths / 8)),
        typed({"type": "boolean"}, st.booleans()),
        typed({"type": "null"}, st.none()),
        typed({"type": "string", "enum": ["low", "lower"]}, st.sampled_from(["low", "lower"])),
        typed({"anyOf": [{"type": "integer"}, {"type": "null"}]}, st.none() | st.integers(0, 9)),
        typed({"type": ["integer", "null"]}, st.none() | st.integers(0, 9)),
    )


@st.composite
def _objects(draw: st.DrawFn, members: st.SearchStrategy[Typed]) -> Typed:
    drawn = draw(st.dictionaries(st.sampled_from(_NAMES), members, min_size=1, max_size=3))
    required = list(drawn)[: draw(st.integers(1, len(drawn)))]
    given = {name: value for name, (_, value) in drawn.items() if name in required or draw(st.booleans())}
    return object_schema({name: schema for name, (schema, _) in drawn.items()}, required), given


@st.composite
def _arrays(draw: st.DrawFn, items: st.SearchStrategy[Typed]) -> Typed:
    schema, value = draw(items)
    return {"type": "array", "items": schema}, [value] * draw(st.integers(0, 2))


@st.composite
def cases(draw: st.DrawFn, tags: list[str]) -> Case:
    """`tags` are the dialect's own, for use inside strings."""
    values = st.recursive(_scalars(tags), lambda inner: _arrays(inner) | _objects(inner), max_leaves=2)
    drawn = draw(
        st.dictionaries(st.sampled_from(["get", "get_tide", "Tide-2"]), _objects(values), min_size=1, max_size=2)
    )
    # Each part starts in its own way, or the one could be taken for the other in a rendering.
    prose = [piece for piece in _PIECES if piece not in "{[<"]
    content, thought = (draw(st.just("") | _texts(prose, first)) for first in ("Said ", "Thought "))
    calls = tuple(Call(name, arguments) for name, (_, arguments) in drawn.items())
    return Case(Turn(content, thought, calls), tuple(Tool(name, schema) for name, (schema, _) in drawn.items()))
