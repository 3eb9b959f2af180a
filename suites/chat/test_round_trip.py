"""The probe writes what the template says its model would write for a turn, and the server must return that turn."""

# ruff: noqa: F811 - an imported fixture is also an argument

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import reject

from pinproof.checks import Violation, expect, given
from pinproof.checks.chat import (  # noqa: F401
    CASES,
    Case,
    Turn,
    Underivable,
    assert_adds_up,
    calling,
    chat,
    own_chat,
    pytest_generate_tests,
    strategies,
)
from pinproof.errors import TOKENS

pytestmark = pytest.mark.needs("probe", "launch")
RARER = ("no_arguments", "literals", "lines", "empty_string", "optional_left_out", "choices")


@pytest.mark.round_trip
@pytest.mark.parametrize("case", [pytest.param(name, marks=[pytest.mark.thorough] * (name in RARER)) for name in CASES])
def test_turn_comes_back(chat, case):
    """The content, thought and tool calls that the model wrote come back unchanged, streamed or not."""
    # In a user's template, calls that do not work excuse nothing that has none.
    stands_alone = chat.template.origin == "yours" and not CASES[case].turn.calls
    with chat.judging(basic=stands_alone or case in ("answer", "call")):
        chat.round_trip(CASES[case])


def test_tags_in_an_argument(chat):
    """A tool argument may contain the template's own tags, as long as its end is still unambiguous."""
    with chat.judging():
        if not (tags := chat.template.dialect.call_tags):
            raise Underivable("the template writes a call with no tag that a string could hold")
        chat.round_trip(calling({"text": f"a {' '.join(tags[:2] + tags[2:][-1:])} z"}))


def test_any_turn_comes_back(own_chat):
    """Any call of any tool comes back as the model wrote it, beside any content and thought."""

    @given(8, case=strategies.cases(tags=["<think>", "<tool>"]))
    def search(case):
        turn = case.turn
        # What the template cannot write is left out, one part after the other.
        for simpler in (turn, replace(turn, thought=""), Turn(calls=turn.calls), Turn(calls=turn.calls[:1])):
            with suppress(Underivable):
                own_chat.round_trip(replace(case, turn=simpler))
                return
        reject()

    with own_chat.judging():
        own_chat.require_calls()
        search()


def assert_cut_stream_adds_up(chat, body):
    plain = chat.ask(body)
    assert_adds_up(chat.stream(body), plain=plain)
    return plain


def richest(chat):
    """The request for a turn with as many kinds of part as the template writes, and the whole answer."""
    for name in ("thought_and_call", "answer_and_call", "call", "thought", "answer"):
        with suppress(Underivable):
            script = chat.script(case := CASES[name])
            body = chat.playing(script, case.tools)
            whole = chat.ask(body)
            if whole.turn == Turn():
                raise Violation("the uncut reply is empty", code="empty-reply")
            return body, whole
    raise Underivable("the template renders no turn")


def cut_at(chat, body, limits):
    for limit in limits:
        plain = assert_cut_stream_adds_up(chat, body | {"max_tokens": limit})

        expect(
            plain.generated == limit,
            f"max_tokens is {limit}, but {plain.generated} tokens were generated",
            "token-count",
            plain.generated - limit,
            TOKENS,
        )
        assert plain.finish == "length", f"a reply that the token limit cut has the finish_reason {plain.finish}"


def test_stream_adds_up_at_a_token_limit(chat):
    """When the token limit cuts a chat reply, the reply says so, and its stream adds up to the unstreamed reply."""
    with chat.judging():
        body, whole = richest(chat)
        cut_at(chat, body, sorted({max(whole.generated * share // 8, 1) for share in (1, 4, 7)}))


def test_stream_adds_up_at_many_token_limits(own_chat):
    """Wherever the token limit cuts a thought or a tool call, the stream adds up to the unstreamed reply."""
    with own_chat.judging():
        body, whole = richest(own_chat)
        # Last to first: every build fails the first cut of a thought, which would hide a fault at any other.
        cut_at(own_chat, body, reversed(range(1, whole.generated, 3)))


def test_stream_adds_up_at_a_stop_word(chat):
    """A chat reply ends before its stop word, streamed or not, and keeps text that only begins like a stop word."""
    with chat.judging():
        script = chat.script(Case(Turn("High tide at noon, low at dusk")))
        body = chat.playing(script, stop=["tide table", "noon, l"])

        plain = assert_cut_stream_adds_up(chat, body)

        assert plain.turn.content.rstrip().endswith("High tide at"), f"the stop word leaves {plain.turn.content!r}"
        assert plain.finish == "stop", f"a reply that a stop word cut has the finish_reason {plain.finish}"
