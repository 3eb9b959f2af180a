from dataclasses import replace

import pytest

from pinproof.errors import Inconclusive, Violation
from pinproof.oracles.prediction import Prediction, compare

TOLERANCE = 0.1


def prediction(tokens, lead=2.0, prompt_tokens=5, ties=()):
    """Token n's runner-up is n + 100."""
    steps = [{token: -0.1, token + 100: -0.1 - (0.01 if i in ties else lead)} for i, token in enumerate(tokens)]
    return Prediction(list(tokens), steps, "text", "limit", prompt_tokens, len(tokens))


def without_logprobs(tokens, **fields):
    return replace(prediction(tokens), candidates=[], **fields)


def test_equal_runs_agree():
    assert compare(prediction([1, 2, 3]), prediction([1, 2, 3]), TOLERANCE).compared == 3


def test_divergence_names_index_tokens_and_margin():
    with pytest.raises(Violation, match=r"token 1 is 102, but the reference chose 2 with a lead of 2.000") as caught:
        compare(without_logprobs([1, 102, 3]), prediction([1, 2, 3]), TOLERANCE)
    assert caught.value.evidence["token_diff"]["index"] == 1


@pytest.mark.parametrize(("rest", "holds"), [([3, 4], True), ([3, 104], False)])
def test_after_a_tie_the_comparison_goes_on(rest, holds):
    def resume(forced):
        assert forced == [1, 2]
        return without_logprobs(rest, prompt_tokens=7)

    actual, reference = without_logprobs([1, 102, 9, 9], resume=resume), prediction([1, 2, 3, 4], ties=[1])
    if holds:
        assert [tie.index for tie in compare(actual, reference, TOLERANCE).ties] == [1]
    else:
        with pytest.raises(Violation, match="token 3 is 104"):
            compare(actual, reference, TOLERANCE)


def test_too_many_ties_verify_nothing():
    def always_the_other(forced):
        rest = [token + 100 for token in range(len(forced), 6)]
        return without_logprobs(rest, prompt_tokens=5 + len(forced), resume=always_the_other)

    with pytest.raises(Inconclusive, match="too many"):
        compare(always_the_other([]), prediction(range(6), ties=range(6)), TOLERANCE)


@pytest.mark.parametrize(
    ("actual", "message"),
    [
        (prediction([1, 2]), "stopped after 2"),
        (replace(prediction([1, 2, 3]), stop="eos"), r"\(eos\)"),
        (replace(prediction([1, 2, 3]), generated=4), "counts 4 generated"),
        (replace(prediction([1, 2, 3]), text="other"), "the text is"),
        (prediction([1, 2, 3], prompt_tokens=6), "counts 6 prompt tokens"),
        (prediction([1, 2, 3], lead=2.5), "logprob of 101"),
        (prediction([1, 2, 3], lead=float("nan")), "logprob of 101"),
    ],
)
def test_length_ending_counts_and_logprobs_are_compared(actual, message):
    with pytest.raises(Violation, match=message):
        compare(actual, prediction([1, 2, 3]), TOLERANCE)


def test_empty_reference_verifies_nothing():
    with pytest.raises(Inconclusive):
        compare(prediction([]), prediction([]), TOLERANCE)
