import json
from pathlib import Path

import pytest

from pinproof import resources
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
