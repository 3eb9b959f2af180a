"""JSON Schema to grammar, in llama-server and in the ik crate."""

import json

import pytest

from pinproof.checks import assert_in_grammar, engaged, given, parse_grammar, prose, search_grammar, seeds, temperatures
from pinproof.checks.judges import schema_judge


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


WORD = {"type": "string", "minLength": 1, "maxLength": 4}
# Each schema with a value that it allows. All are bounded, so that any model reaches the end.
SCHEMAS = {
    "return": (record(op={"const": "RETURN"}, args=record(result=WORD)), {"op": "RETURN", "args": {"result": "ok"}}),
    "choices": (record(pick={"enum": ["a", 'q"', 3, None]}, on={"type": "boolean"}), {"pick": 'q"', "on": False}),
    "range": (record(n={"type": "integer", "minimum": -5, "maximum": 120}), {"n": 120}),
    "list": (
        {"type": "array", "items": {"$ref": "#/$defs/w"}, "minItems": 1, "maxItems": 3, "$defs": {"w": WORD}},
        ["a"],
    ),
    "pattern": (record(code={"type": "string", "pattern": "^[A-C]{2}-[0-9]{1,3}$"}), {"code": "AB-7"}),
}
schemas = pytest.mark.parametrize("name", SCHEMAS)


@schemas
@pytest.mark.models("attention")
@given(3, text=prose(), seed=seeds(), temperature=temperatures())
def test_json_schema_output_is_valid(engine, model, name, text, seed, temperature):
    """What llama-server writes under `json_schema` is JSON that the schema allows."""
    server, fault = engine.server(model), schema_judge(SCHEMAS[name][0])
    fields = {"seed": seed, "temperature": temperature, "n_probs": 0}
    engaged(fault(server.complete(text, 8, **fields).text), "the model needs no schema")

    reply = server.complete(text, 400, json_schema=SCHEMAS[name][0], **fields)

    assert not fault(reply.text), f"the schema was not enforced: {reply.text[:80]!r}: {fault(reply.text)}"


@schemas
def test_converted_schema_derives_only_valid_json(ik, name):
    """The grammar that the ik crate makes from a schema allows a valid value, and nothing that the schema forbids."""
    (schema, example), fault = SCHEMAS[name], schema_judge(SCHEMAS[name][0])
    grammar = ik.driver(mtp=False).grammar(schema)
    assert_in_grammar(json.dumps(example, separators=(",", ":")), parse_grammar(grammar))

    found = search_grammar(grammar, fault, examples=30)

    assert found is None, f"the grammar derives {found!r}, which breaks the schema: {fault(found)}"
