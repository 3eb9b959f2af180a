"""Replies are compared by meaning, and a parting is rounding only if both tokens were likely."""

import pytest

from pinproof.checks.traces.drift import Comparer, drift_of_numbers
from pinproof.checks.traces.replies import Said, read_choices
from pinproof.checks.traces.structure import structural_fault
from pinproof.checks.traces.ties import margin_at_parting

CALL = ("tide", '{"port":"Oban"}')
TOOLS = {"tools": [{"type": "function", "function": {"name": "tide", "parameters": {"required": ["port"]}}}]}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"required": ["n"]}}}}


def step(*rivals):
    ranked = [{"id": hash(text), "bytes": list(text.encode()), "logprob": value} for text, value in rivals]
    return ranked[0] | {"top_logprobs": ranked}


STEPS = [step(("The", -0.7), ("A", -0.71)), step((" sea", -0.1), (" ship", -3.1)), step((".", -0.69), ("", -0.7))]


@pytest.mark.parametrize(
    ("other", "margin"),
    [("A boat", 0.01), ("The ship", 3), ("The sea", 0.01), ("####", None), ("The ####", None), ("", None)],
)
def test_margin_is_that_of_the_token_sent_where_the_replies_part(other, margin):
    for steps in (STEPS, [step(("<think>The", 0)), step(("</think>", 0)), *STEPS]):
        assert margin_at_parting(steps, "The sea.", other) == (margin and pytest.approx(margin))


def drift(was, now):
    found = Comparer(lambda: 0.15, lambda: Said("The sea.", steps=STEPS)).drift(was, now)
    return found and found.what


@pytest.mark.parametrize(
    ("was", "now", "what"),
    [
        (Said("The sea."), Said("####"), "the answer has changed"),
        (Said("A boat"), Said("The sea."), None),
        (Said("A boat"), Said("The ####"), "the answer is not what the build gives when asked again"),
        (Said("Noon"), Said(thought="Noon"), "the answer is now empty"),
        (Said("Noon", thought="Check."), Said("Check. Noon"), "the thought is now in the answer"),
        (Said("Noon", thought="Check."), Said("Noon", thought="Check.\n"), None),
        (Said(tool_calls=[CALL]), Said(tool_calls=[("tide", '{"port": "Oban"}')]), None),
        (
            Said(tool_calls=[CALL]),
            Said(tool_calls=[("tide", '{"port":" Oban"}')]),
            "the argument $.port of tide has changed",
        ),
        (Said(tool_calls=[CALL]), Said("I will look."), "the tool call is now prose"),
        (Said("x", "stop"), Said("x", "length"), "the reply now ends with length, not stop"),
    ],
)
def test_drift_is_told_as_a_user_would_notice_it(was, now, what):
    assert drift(was, now) == what


@pytest.mark.parametrize(
    ("request_", "now", "what"),
    [
        (FORMAT, Said('{"n": 1}', "stop"), None),
        (FORMAT, Said('{"n": [1, "a', "length"), None),
        (FORMAT, Said("Once upon", "length"), "the answer breaks response_format"),
        (FORMAT, Said("{}", "stop"), "the answer breaks response_format"),
        (TOOLS, Said("No need.", "stop"), None),
        (TOOLS, Said('<tool_call>{"name": "tide"}', "stop"), "the tool call is now prose"),
        (TOOLS | {"tool_choice": "required"}, Said("No need.", "stop"), "the tool call is now prose"),
        (TOOLS, Said(stop="tool_calls", tool_calls=[("tide", "{}")]), "the arguments of tide break its schema"),
        (TOOLS, Said(stop="stop", tool_calls=[CALL]), "the finish reason does not match the tool calls"),
        ({"stop": ["a"]}, Said("", "stop"), None),
        ({"stop": ["a"]}, Said("bab", "length"), "a stop word is ignored"),
        ({}, Said("x"), "the reply has no sound finish reason"),
        ({}, Said("", "length"), "the reply is empty"),
    ],
)
def test_sampled_reply_is_held_to_its_structure(request_, now, what):
    found = structural_fault(request_, Said(stop="tool_calls", tool_calls=[CALL]), now)

    assert (found and found.what) == what


def test_embedding_may_round_but_not_move():
    def vector(*numbers):
        return read_choices("/v1/embeddings", {"data": [{"index": 0, "embedding": numbers}]})[0]

    assert drift_of_numbers(vector(0.6, 0.8), vector(0.601, 0.8), 0.02) is None
    for moved in (vector(0.8, 0.6), vector(6, 8), vector(0.6), vector(float("nan"), 0.8)):
        assert drift_of_numbers(vector(0.6, 0.8), moved, 0.02)


def test_answer_under_a_schema_is_compared_as_json():
    comparer = Comparer(lambda: 0.15, lambda: None, answers_in_json=True)

    assert comparer.drift(Said('{"n":1}'), Said('{ "n": 1 }\n\n')) is None
    assert comparer.drift(Said('{"n":1}'), Said('{"n":true}')) and comparer.drift(Said('{"n":'), Said('{"m":'))
