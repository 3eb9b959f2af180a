"""The crate's calls that apply a grammar with no context."""

import pytest

from pinproof.checks import assert_in_grammar, engaged, expect, parse_grammar

GRAMMAR = 'root ::= "<" [0-9]{3} ("yes" | "no") ">"'


@pytest.mark.models("attention")
def test_applied_grammar_gives_valid_output(ik, model):
    """With `grammar_apply` before each token and `grammar_accept` after it, the output is a string of the grammar."""
    driver = ik.driver(model, mtp=False)
    prompt = driver.tokenize("The ferry left")
    engaged(not driver.generate(prompt, 4).text.startswith("<"), "the model writes the grammar's string by itself")

    reply = driver.drive(prompt, 16, grammar=GRAMMAR)

    assert_in_grammar(reply.text, parse_grammar(GRAMMAR))
    expect(reply.stop == "eos", f"the model goes on after {reply.text!r}", "no-end")
