import itertools
import re
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinproof.errors import BadInput
from pinproof.oracles.gbnf.analysis import parse_grammar, unbounded_whitespace
from pinproof.oracles.gbnf.derive import derivations, edge_cases
from pinproof.oracles.gbnf.recognise import first_misfit
from pinproof.system import resources

ISA = (resources.SUBJECTS / "llmos" / "isa.gbnf").read_text()
PIECES = ["root", "a", " ::= ", " ", "\n", '"x"', '"', "[a-c]", "[^", "]", "(", ")", "|", "*", "+", "?", "{2,3}", "{"]
PIECES += ["}", "\\", "\\x4", "\\U00110000", ".", "#", "<[1]>", "!", '""', "[c-a]", "[]", "\x00"]


@pytest.mark.parametrize(
    ("rule", "text", "misfit"),
    [
        ('"ab" | "ac"', "ac", None),
        ('"ab" | "ac"', "a", 1),
        ('"ab" | "ac"', "abx", 2),
        ("[a-z]* [a-c]", "zza", None),
        ("[0-9]{2,3}", "1234", 3),
        ('[^\\]\\\\/] "\\u00e9" .', "-\u00e9\n", None),
        ('[^\\]\\\\/] "\\u00e9" .', "/", 0),
        ('"(" root ")" | ""', "(())", None),
    ],
)
def test_recogniser_finds_where_text_leaves_the_grammar(rule, text, misfit):
    assert first_misfit(parse_grammar(f"root ::= {rule}"), text) == misfit


@pytest.mark.parametrize("path", sorted((resources.GRAMMARS / "broken").iterdir()), ids=lambda path: path.stem)
def test_broken_fixture_is_refused_with_its_place(path):
    with pytest.raises(BadInput, match=r"^g.gbnf:\d+:\d+: "):
        parse_grammar(path.read_text(), "g.gbnf")


@pytest.mark.parametrize(
    "text",
    ["root ::= " + "(" * 10_000, 'root ::= "a"{99999999999}', 'root ::= (("a"{9999}){9999}){9999}'],
    ids=["nesting", "count", "length"],
)
def test_grammar_past_a_limit_is_refused(text):
    with pytest.raises(BadInput, match=r"limit|no string of up to"):
        parse_grammar(text)


@pytest.mark.parametrize(
    ("rule", "unbounded"),
    [('"a" [ \\t]*', True), ('"a" ws\nws ::= (" " ws)?', True), ('"a" [ ]{0,8}', False), ('(" " "a")*', False)],
)
def test_unbounded_whitespace_is_found(rule, unbounded):
    assert bool(unbounded_whitespace(parse_grammar(f"root ::= {rule}"))) is unbounded


@settings(max_examples=25)
@given(derivations(GRAMMAR := parse_grammar(ISA)))
def test_deriver_and_recogniser_agree(text):
    assert first_misfit(GRAMMAR, text) is None


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_is_refused_or_derives_what_is_recognised(pieces):
    with suppress(BadInput):
        grammar = parse_grammar("root ::= " + "".join(pieces))
        assert [text for text in edge_cases(grammar)[:5] if first_misfit(grammar, text) is not None] == []


def test_ambiguous_repetition_takes_no_more_memory_for_a_longer_text():
    grammar = parse_grammar('root ::= (word " "?)+\nword ::= [a-z]+')

    def peak(length):
        tracemalloc.start()
        assert first_misfit(grammar, "a" * length) is None
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(1000) < 10 * peak(100) < 10_000_000


@pytest.mark.parametrize(
    ("gbnf", "pattern"),
    [
        ('root ::= ("a"? "b"?){2,3} "c"', "(a?b?){2,3}c"),
        ('root ::= (x*)* "c" x{2}\nx ::= "a" | "ab" | ""', "((a|ab|)*)*c(a|ab|){2}"),
        ('root ::= x\nx ::= "a" x | "b" y?\ny ::= [a-c]{2,}', "a*b([a-c]{2,})?"),
    ],
)
def test_recogniser_agrees_with_a_regular_expression(gbnf, pattern):
    for length in range(6):
        for text in map("".join, itertools.product("abc", repeat=length)):
            assert (first_misfit(parse_grammar(gbnf), text) is None) == bool(re.fullmatch(pattern, text)), text
