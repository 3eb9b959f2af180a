"""A grammar, schema or trigger is enforced or refused: never dropped, and never fatal."""

import json
import re

import pytest

from pinproof.checks import (
    Refused,
    as_control,
    assert_in_grammar,
    engaged,
    expect,
    or_400,
    parse_grammar,
    unless_refused,
    want,
)
from pinproof.checks.probes import shortest_utf8

BROKEN = ["unclosed-group", "undefined-rule", "no-root", "left-recursion", "underscore"]
PROMPT = "Once upon a time there was"
YES_OR_NO = 'root ::= "yes" | "no"'


def lazy(pattern, kind=2):
    return {"grammar_lazy": True, "grammar_triggers": [{"type": kind, "value": pattern}]}


@pytest.mark.disruptive
@pytest.mark.parametrize("name", BROKEN)
def test_broken_grammar_is_refused(server, grammars, name):
    """A grammar that does not parse gets 400."""
    server.must_refuse(f"a grammar with the fault {name}", PROMPT, grammar=grammars[name])


@pytest.mark.disruptive
def test_broken_lazy_grammar_is_refused(server, grammars):
    """A lazy grammar that does not parse gets 400."""
    server.must_refuse("a broken lazy grammar", PROMPT, grammar=grammars["unclosed-group"], **lazy("a"))


@pytest.mark.disruptive
@pytest.mark.parametrize("counts", ["1,5000", "0,2000", "2,1000"])
def test_large_repetition_is_enforced_or_refused(server, counts):
    """A grammar with a large repetition count is either enforced or refused with 400."""
    with as_control():
        server.complete(PROMPT, 8, grammar="root ::= [0-9]{2,9}")
    with or_400():
        text = server.complete(PROMPT, 8, grammar=f"root ::= [0-9]{{{counts}}}").text

        expect(
            re.fullmatch("[0-9]*" if counts.startswith("0") else "[0-9]+", text),
            f"the grammar was silently dropped: the reply is {text!r}",
            "constraint-dropped",
        )


@pytest.mark.disruptive
@pytest.mark.parametrize("name", ["digit_class", "word_class", "plain_class"])
def test_schema_pattern_is_enforced_or_refused(server, name):
    """A string pattern in `json_schema` is either enforced or refused with 400."""
    pattern = {"digit_class": r"^\d{4}$", "word_class": r"^\w{4}$", "plain_class": "^[0-9]{4}$"}[name]
    with as_control():
        server.complete(PROMPT, 8, json_schema={"enum": ["yes"]})
    with or_400():
        text = server.complete(PROMPT, 40, json_schema={"type": "string", "pattern": pattern}).text

        expect(
            re.fullmatch(rf'"{pattern[1:-1]}"\s*', text),
            f"the schema was silently dropped: the reply is {text!r}",
            "constraint-dropped",
        )


def test_schema_beside_an_empty_grammar_is_enforced_or_refused(server):
    """`"grammar": ""` does not switch `json_schema` off."""
    with as_control():
        server.complete(PROMPT, 8, json_schema={"enum": ["yes"]})
    with or_400():
        text = server.complete(PROMPT, 40, json_schema={"enum": ["yes"]}, grammar="").text

        expect(text.strip() == '"yes"', f"the schema was silently dropped: the reply is {text!r}", "constraint-dropped")


def test_grammar_ends_the_reply(server):
    """Under a finite grammar, the reply is one of its strings and then ends."""
    reply = server.complete(PROMPT, 8, grammar=YES_OR_NO)

    assert_in_grammar(reply.text, parse_grammar(YES_OR_NO))
    assert reply.stop == "eos", f"the reply ended by {reply.stop}"


def test_grammar_takes_any_character(server):
    """A grammar matches literals and classes outside ASCII as characters, not as bytes."""
    grammar = 'root ::= "é" [α-γ] "\\U0001F600" [\\u4e00\\u4e01]'  # noqa: RUF001

    reply = server.complete(PROMPT, 24, grammar=grammar, n_probs=0, logit_bias=shortest_utf8(server))

    assert_in_grammar(reply.text, parse_grammar(grammar))


def test_overlong_utf8_does_not_satisfy_a_class(probe_server):
    """A grammar's character class does not accept invalid UTF-8, even if the model starts with a wrong lead byte."""
    only_e_acute = r"root ::= [^\x00-\xe8\xea-\U0010ffff]"
    reply = probe_server.complete(PROMPT, 8, grammar=only_e_acute, n_probs=0, logit_bias=[[0xF7, 100]])

    expect(
        reply.text == "é",
        f"the grammar let invalid UTF-8 through: the bytes are {bytes(reply.tokens[:4]).hex(' ')}",
        "invalid-utf8",
    )


def test_control_token_does_not_satisfy_a_literal(probe_server):
    """The content matches the grammar even when a control token spells part of it."""
    grammar, control = 'root ::= "<|im_start|>assistant"', probe_server.tokenize("<|im_start|>")[0]

    reply = probe_server.complete(PROMPT, 32, grammar=grammar, logit_bias=[[control, 100]])

    assert_in_grammar(reply.text, parse_grammar(grammar))


@pytest.mark.disruptive
@pytest.mark.parametrize("case", ["inside_a_token", "isa_brace"])
def test_trigger_in_a_token_that_breaks_the_grammar_is_survived(scripted_server, grammars, case):
    """The server survives a token that both triggers a lazy grammar and breaks it."""
    script, token, grammar, trigger = {
        "inside_a_token": ("count", " four", 'root ::= "fou" "!"', "fou"),
        "isa_brace": ("braces", " {}", grammars["isa"], r"\{"),
    }[case]
    engaged(token in scripted_server.complete(want(script)).text, f"the model does not write {token!r}")

    request = scripted_server.request(want(script), 24, grammar=grammar, **lazy(trigger))
    scripted_server.endpoint.send("POST", "/completion", request)

    assert scripted_server.complete(want("count")).text, "the server no longer answers"


@pytest.mark.disruptive
def test_broken_trigger_is_refused(server):
    """A grammar trigger that is not a valid regular expression gets 400."""
    server.must_refuse("the trigger `four(`", PROMPT, grammar=YES_OR_NO, **lazy("four("))


@pytest.mark.disruptive
def test_word_trigger_that_is_one_token_must_be_preserved(server):
    """A word trigger that is a single token, and is not in `preserved_tokens`, gets 400."""
    server.must_refuse("the word trigger `{`", PROMPT, grammar='root ::= "{}"', **lazy("{", kind=1))


@pytest.mark.disruptive
@pytest.mark.parametrize("kind", ["token", "word", "pattern", "whole_text"])
def test_each_kind_of_trigger_fires(scripted_server, kind):
    """Each kind of grammar trigger leaves the text before it free, and constrains the rest."""
    trigger = {
        "token": {"type": 0, "value": " two", "token": scripted_server.complete(want("count")).tokens[1]},
        "word": {"type": 1, "value": " two"},
        "pattern": {"type": 2, "value": " tw."},
        "whole_text": {"type": 3, "value": r"[\s\S]*?( two)[\s\S]*"},
    }[kind]

    with as_control():
        scripted_server.complete(want("count"), grammar='root ::= " two!"')
    with unless_refused():
        fields = {"grammar_lazy": True, "grammar_triggers": [trigger]}
        text = scripted_server.complete(want("count"), grammar='root ::= " two!"', **fields).text

    assert text == " one two!", f"the trigger did not switch the grammar on at ' two': the reply is {text!r}"


@pytest.mark.disruptive
def test_chat_response_format_is_enforced(server):
    """On /v1/chat/completions, the message fits the schema in `response_format`."""
    schema = {"type": "object", "properties": {"ok": {"const": 7}}, "required": ["ok"], "additionalProperties": False}
    request = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 200, "temperature": 0}
    request["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    try:
        text = server.endpoint.post("/v1/chat/completions", request)["choices"][0]["message"]["content"]
    except Refused as refusal:
        pytest.fail(f"a sound schema was refused: {refusal}")

    assert "".join(text.split()) == json.dumps({"ok": 7}).replace(" ", ""), f"the schema was not enforced: {text!r}"
