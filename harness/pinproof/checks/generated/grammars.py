"""GBNF grammars and JSON Schemas, each with texts that a model may and may not write under it."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pinproof.checks.generated.drawing import Deck
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.derive import edge_cases
from pinproof.oracles.turns import Json

LONGEST = 56  # bytes of a text
_ESCAPES = r"\n \t \r \\ \" \[ \] \- \x41 \x7f \u00e9 \U0001F30A"
_OTHERS = r"""[a-c] [^a-y] [-a] [a-] [a^] ["'#] [0-9a-fA-F] [\x20-\x22] [é潮] [α-γ] "é潮" "#|(" "" . [^\x00-\x7f]"""  # noqa: RUF001
_ITEMS = [*(form % each for form in ('"a%s"', "[a%sz]") for each in _ESCAPES.split()), *_OTHERS.split()]
_SHAPES = [
    *("<X>", "<X> <X>", "<X> | <X>", '<X>? "!"', '<X>* "!"', '<X>+ "!"', "<X>{2}", '<X>{1,3} "!"', '<X>{2,} "!"'),
    *(
        '<X>{0} "!"',
        '(<X> | "q" <X>){0,2} "!"',
        '(<X> | ) "!"',
        "((<X>)) # note\n",
        '(\n <X> |\n "q"\n)',
        '<X> |\n "q"',
    ),
    *('<X> { 1 , 2 } "!"', 'a-1 "!"\na-1 ::= <X>', '"(" root ")" | <X>', 'R2 R2\nR2 ::= <X> | "q"\nunused ::= "u"'),
    "rooted\n\n# note\nrooted ::=\n <X>",
]
_NAMES = ["a", "a b", "a-b", "a_b", "a.b", "é", 'a"b', "root", "string", "", "$id", "0", "a/b"]
# Each with values that fit it, and after the last of those one that does not.
_LEAVES: dict[str, tuple[Json, list[Any]]] = {
    "string": ({"type": "string"}, ['a"\\\né', 1]),
    "length": ({"type": "string", "minLength": 2, "maxLength": 3}, ["ab", "é潮é", "abcd"]),
    "pattern": ({"type": "string", "pattern": "^[a-c]{2}(x|y)?$"}, ["ab", "cay", "ad"]),
    "pattern-escapes": ({"type": "string", "pattern": r"^[a\-c]\.\[b+\]$"}, ["-.[bb]", "b.[b]"]),
    "pattern-groups": ({"type": "string", "pattern": "^(?:a|bc)*[^x]$"}, ["abcz", "ax"]),
    "date": ({"type": "string", "format": "date"}, ["2026-02-28", "2026-13-01"]),
    "date-time": ({"type": "string", "format": "date-time"}, ["2026-02-28T10:00:00Z", "2026-02-28 10"]),
    "uuid": ({"type": "string", "format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000", "123"]),
    "integer": ({"type": "integer"}, [0, -12, 1.5]),
    "range": ({"type": "integer", "minimum": -15, "maximum": 120}, [-15, 99, 120, 121]),
    "open-range": ({"type": "integer", "exclusiveMinimum": 9, "exclusiveMaximum": 1000}, [10, 999, 9]),
    "least": ({"type": "integer", "minimum": 25}, [25, 100, 19]),
    "most": ({"type": "integer", "maximum": -7}, [-7, -100, -6]),
    "number": ({"type": "number"}, [-0.5, 1e21, "1"]),
    "boolean": ({"type": "boolean"}, [False, None]),
    "types": ({"type": ["integer", "null"]}, [None, 3, "a"]),
    "enum": ({"enum": ["é", 1, None, [1]]}, ["é", 1, None, "e"]),
    "const": ({"const": "a\\b\n"}, ["a\\b\n", "ab"]),
    "any": ({}, [[1], "a"]),
}
_WRAPS = "bare required optional closed open items tuple counted any-of one-of all-of ref definitions recursive twins"


@dataclass(frozen=True)
class Constraint:
    fields: Json
    features: str
    wishes: list[str]


def grammars(draw: random.Random) -> Iterator[Constraint]:
    shapes = Deck(_SHAPES, draw)
    for item in draw.sample(_ITEMS, len(_ITEMS)):
        shape = shapes.deal(_is_bounded if item == '""' else bool)
        text = "root ::= " + shape.replace("<X>", item)
        fitting = [
            each
            for each in edge_cases(parse_grammar(text))
            if 0 < len(each.encode(errors="replace")) < LONGEST and _is_text(each)
        ]
        chosen = draw.sample(fitting, min(len(fitting), 2)) or ["a"]
        yield Constraint({"grammar": text}, f"{item} in {' '.join(shape.split())}", [*chosen, "B" + chosen[0][1:]])


def _is_bounded(shape: str) -> bool:
    return not re.search(r"[*+]|,\}", shape)


def _is_text(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff\ufffe-\uffff\U0010ffff]", text)


def _wrapped(wrap: str, leaf: Json, value: Any, name: str, other: str) -> tuple[Json, Any]:
    holder = {"type": "object", "properties": {name: leaf}, "required": [name]}
    flag = {"type": "object", "properties": {other: {"type": "boolean"}}, "required": [other]}
    both = {"type": "object", "properties": {other: {"type": "boolean"}, name: leaf}}
    node = {"type": "object", "properties": {"v": leaf, "n": {"$ref": "#/$defs/n"}}, "required": ["v"]}
    choices: dict[str, tuple[Json, Any]] = {
        "bare": (leaf, value),
        "required": (holder, {name: value}),
        "optional": (both, {name: value}),
        "twins": (both | {"required": [other, name]}, {other: True, name: value}),
        "closed": (holder | {"additionalProperties": False}, {name: value}),
        "open": (flag | {"additionalProperties": leaf}, {other: True, "zz": value}),
        "items": ({"type": "array", "items": leaf}, [value]),
        "tuple": ({"type": "array", "prefixItems": [{"type": "null"}, leaf]}, [None, value]),
        "counted": ({"type": "array", "items": leaf, "minItems": 1, "maxItems": 2}, [value]),
        "any-of": ({"anyOf": [flag, leaf]}, value),
        "one-of": ({"oneOf": [flag | {"additionalProperties": False}, holder]}, {name: value}),
        "all-of": ({"allOf": [flag, {"$ref": "#/$defs/h"}], "$defs": {"h": holder}}, {other: True, name: value}),
        "ref": ({"$ref": "#/$defs/a-b", "$defs": {"a-b": leaf}}, value),
        "definitions": ({"type": "array", "items": {"$ref": "#/definitions/x"}, "definitions": {"x": leaf}}, [value]),
        "recursive": ({"$ref": "#/$defs/n", "$defs": {"n": node}}, {"v": value}),
    }
    return choices[wrap]


def schemas(draw: random.Random) -> Iterator[Constraint]:
    leaves, wraps, names = Deck(_LEAVES, draw), Deck(_WRAPS.split(), draw), Deck(_NAMES, draw)
    for _ in range(2 * len(_LEAVES)):
        kind, wrap, name = leaves.deal(), wraps.deal(), names.deal()
        other = draw.choice([each for each in _NAMES[:5] if each != name])
        leaf, values = _LEAVES[kind]
        pairs = [_wrapped(wrap, leaf, value, name, other) for value in (draw.choice(values[:-1]), values[-1])]
        texts = [json.dumps(value, ensure_ascii=False, separators=(",", ":")) for _, value in pairs]
        named = [
            json.dumps(each, ensure_ascii=False)
            for each in (name, other)
            if json.dumps(each) + ":" in json.dumps(pairs[0][0])
        ]
        features = " ".join([kind, "in", wrap, *named])
        yield Constraint(
            {"json_schema": pairs[0][0]}, features, [each for each in texts if len(each.encode()) < LONGEST]
        )
