"""The client's grammar, apart from any model."""

import json

from pinproof.checks import assert_in_grammar, assert_valid_instruction, engaged, parse_grammar, search_grammar
from pinproof.checks.judges import text_fault, unbounded_whitespace


def test_no_derivable_return_is_empty(client_grammar, grammars):
    """Every string that the LLMOS grammar allows is one valid instruction, and no RETURN has an empty result."""
    control = search_grammar(grammars["null-only"], text_fault, examples=0)
    engaged(control and '"result":""' in control, "the search misses the empty RETURN of a grammar that only bars null")

    if (found := search_grammar(client_grammar, text_fault)) is not None:
        assert_valid_instruction(found)


def test_whitespace_is_bounded(client_grammar):
    """The LLMOS grammar has no place where a model could write endless whitespace."""
    places = unbounded_whitespace(parse_grammar(client_grammar))

    assert not places, f"whitespace is unbounded at {', '.join(places)}"


def test_falsy_results_are_derivable(client_grammar):
    """The LLMOS grammar allows 0 and false as results, and also a list or object that holds one."""
    for result in (0, False, " x", [0], {"a": None}):
        text = json.dumps({"op": "RETURN", "args": {"result": result}}, separators=(",", ":"))
        assert_in_grammar(text, parse_grammar(client_grammar))
