"""The proxy's answers and counts, against oracles that share no code with it."""

import pytest

from pinproof.checks import Unsupported, assert_same_answers, given, questions, states
from pinproof.checks.judges import log_odds, systemone
from pinproof.checks.probes import BOS_TEXT

STATE = "The parcel is three days late, and the customer has written twice."
ASKED = {
    "late": {"type": "noul", "instructions": "Is it late?"},
    "team": {"type": "choice", "instructions": "Who answers?", "criteria": {"sales": None, "post": "the carrier"}},
    "mood": {"type": "score", "instructions": "How upset?", "criteria": ["calm", "cross", "furious"]},
}


@pytest.mark.needs("probe")
@given(5, state=states(), asked=questions())
def test_answers_are_the_reference(jev, state, asked):
    """Each /v1/systemone probability is the one that numpy computes, and the answer's other fields follow from them."""
    proxy = jev.proxy("attention")
    judgement = proxy.ask(state, asked)

    expected = {}
    for name, question in asked.items():
        yes = [proxy.model.reference.p_yes(prompt) for prompt in systemone.job_prompts(state, question, BOS_TEXT)]
        expected[name] = systemone.distribution(question, yes)
        systemone.assert_summary_follows(judgement.answers[name], question)
    assert_same_answers(judgement, reference=expected, source="by the numpy reference")


@pytest.mark.needs("launch", "cut-back")
@pytest.mark.models("attention")
@given(3, state=states(), asked=questions())
def test_rollback_and_one_batch_agree(jev, model, state, asked):
    """The jev proxy gives the same answers whether it evaluates its prompts one by one or in one batch."""
    asked = ASKED | asked

    serial = jev.proxy(model, serial=True).ask(state, asked)

    assert_same_answers(serial, reference=jev.proxy(model).ask(state, asked), source="in one batch")


@pytest.mark.needs("probe")
@pytest.mark.parametrize("probe", ["attention", "sliding"])
def test_rollback_and_many_batches_agree(jev, probe):
    """The jev proxy gives the same answers one by one as over several batches, also with a sliding window."""
    asked = {f"q{index}": {"type": "noul", "instructions": f"{index}, is it {'late ' * index}?"} for index in range(20)}

    serial = jev.proxy(probe, serial=True).ask(STATE, asked)

    assert_same_answers(serial, reference=jev.proxy(probe).ask(STATE, asked), source="in batches")


@pytest.mark.models("attention", "hybrid")
@given(4, state=states(), asked=questions(1, 3))
def test_usage_is_exact(jev, model, state, asked):
    """On /v1/systemone, `usage.input_tokens` counts every prompt's tokens, with the shared state counted once."""
    bos, tokenize = jev.tokenizer(model)

    reported, expected = (
        jev.proxy(model).ask(state, asked).input_tokens,
        systemone.input_tokens(state, asked, bos, tokenize),
    )

    assert reported == expected, f"usage.input_tokens is {reported}, but the prompts come to {expected}"


@pytest.mark.models("attention")
def test_usage_adds_up(jev, model):
    """On /v1/systemone, a further question adds the same number of tokens to the usage of any request."""
    proxy, (one, other) = (
        jev.proxy(model),
        ({"type": "noul", "instructions": text} for text in ("Late?", "Is it lost?")),
    )
    single, second, mixed, twice, thrice = (
        proxy.ask(STATE, dict(zip("abc", batch, strict=False))).input_tokens
        for batch in ([one], [other], [one, other], [one] * 2, [one] * 3)
    )
    if single is None:
        raise Unsupported("the server reports no usage")

    assert single < twice and thrice - twice == twice - single, (
        f"usage goes {single}, {twice}, {thrice} for 1 to 3 copies"
    )
    assert mixed - twice == second - single, f"usage is {mixed} for two questions that take {single} and {second} alone"


@pytest.mark.models("attention", "hybrid")
def test_state_is_decoded_once(jev, model, fresh_text):
    """The jev proxy decodes a request's state only once, and does not decode a state that it has seen before."""
    proxy, state = jev.proxy(model), fresh_text() + STATE * 4
    first = proxy.ask(state, ASKED)
    if first.decoded_tokens is None:
        raise Unsupported("the server does not say what it decoded")
    proxy.ask("Something else entirely.", ASKED)
    again, length = proxy.ask(state, ASKED), len(jev.tokenizer(model)[1](STATE * 4))

    assert first.decoded_tokens <= first.input_tokens, (
        f"it decoded {first.decoded_tokens} tokens for {first.input_tokens}"
    )
    saved = first.decoded_tokens - again.decoded_tokens
    assert saved >= length, f"it decoded a state seen before again: {saved} of its {length} tokens were saved"
    assert_same_answers(again, reference=first, source="the first time")


@pytest.mark.needs("probe")
@pytest.mark.parametrize("probe", ["attention", "hybrid", "sliding"])
def test_golden_judgement(jev, probe, golden):
    """A fixed /v1/systemone request gives the log-odds and usage that pinproof has stored."""
    proxy = jev.proxy(probe)
    asked = {text: {"type": "noul", "instructions": text} for text in ("Is it late?", "Was it paid for?", "Is it red?")}

    judgement = proxy.ask(STATE, asked)

    odds = {name: round(log_odds(answer["noul"]), 2) for name, answer in judgement.answers.items()}
    golden(f"rollback-{probe}", {"log_odds": odds, "input_tokens": judgement.input_tokens}, tolerance=proxy.tolerance)
