import json
from pathlib import Path

import pytest

from pinproof.oracles.schemas import schema_judge
from pinproof.system import resources
from support import load, pinproof

RESULT = {"properties": {"result": {"not": {"enum": [None, "", [], {}]}}}, "required": ["result"]}
NO_EMPTY_RETURN = {"if": {"properties": {"op": {"const": "RETURN"}}}, "then": {"properties": {"args": RESULT}}}


@pytest.fixture
def schema():
    Path("sch\u00e9ma 1.json").write_text(json.dumps(NO_EMPTY_RETURN), encoding="utf-16")
    return ["--schema", "sch\u00e9ma 1.json"]


def test_smallest_string_that_breaks_the_schema_is_found(schema):
    pinproof("grammar", resources.GRAMMARS / "null-only.gbnf", *schema, "--json=r.json", status=1)
    assert load("r.json")["counterexample"] == '{"op":"RETURN","args":{"result":""}}'


def test_our_grammar_keeps_to_the_schema_and_has_no_warning(schema):
    assert "no derivable string" in pinproof("grammar", resources.SUBJECTS / "llmos/isa.gbnf", *schema, "--strict")


def test_syntax_error_has_line_and_column():
    Path("g.gbnf").write_bytes(b'\xef\xbb\xbf# note\r\nroot ::= "a" [z\r\n')
    assert "g.gbnf:2:" in pinproof("grammar", "g.gbnf", status=2)


def test_risky_constructs_are_warned_of():
    Path("g.gbnf").write_text("root ::= [ \\n]* [0-9]{1,5000}")
    output = pinproof("grammar", "g.gbnf")
    assert "unbounded whitespace" in output and "5000" in output
    pinproof("grammar", "g.gbnf", "--strict", status=1)


STRING = {"type": "object", "properties": {"a": {"type": "string"}}}


@pytest.mark.parametrize(
    "document",
    [
        {"name": "n", "schema": STRING},
        {"name": "n", "parameters": STRING},
        {"name": "n", "input_schema": STRING},
        {"type": "function", "function": {"name": "n", "parameters": STRING}},
        {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": STRING}},
    ],
)
def test_schema_in_an_envelope_is_applied(document):
    assert schema_judge(document)('{"a": "x"}') is None and schema_judge(document)('{"a": 1}')


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"format": "date"}, "2026-02-28", "2026-02-30"),
        ({"format": "date-time"}, "2026-02-28T10:00:00Z", "noon"),
        ({"pattern": r"^\p{L}+$"}, "caf\u00e9", "caf3"),
        ({"pattern": r"^(?<year>\d{4})$"}, "2026", "2026\n"),
    ],
)
def test_formats_and_ecmascript_patterns_are_checked(rule, good, bad):
    fault = schema_judge({"type": "string"} | rule)
    assert fault(json.dumps(good)) is None and fault(json.dumps(bad))


def test_schema_that_checks_nothing_is_not_ok():
    Path("g.gbnf").write_text('root ::= "\\"a\\""')
    for document, status in (
        ({"name": "n", "params": STRING}, 2),
        ({"type": "string", "format": "isbn"}, 3),
        ({"type": "string", "minLenght": 3}, 3),
    ):
        Path("s.json").write_text(json.dumps(document))
        pinproof("grammar", "g.gbnf", "--schema", "s.json", status=status)
