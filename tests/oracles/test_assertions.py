"""Each assertion that checks are written with rejects what it should."""

import pytest

from pinproof import checks
from pinproof.oracles import agreement
from pinproof.servers.clients.llama import Completion


def completion(**counts):
    return Completion([1], [], "", "limit", prompt_tokens=10, generated=1, **counts)


def judgement(yes):
    return checks.Judgement({"q": {"type": "noul", "noul": yes}}, 1, None, 0.1, {})


@pytest.mark.parametrize(("cached", "evaluated"), [(6, 4), (9, 1), (8, 10)])
def test_reuse_must_be_in_range_and_add_up(cached, evaluated):
    checks.assert_reused(completion(cached_tokens=8, evaluated_tokens=2), at_least=7, at_most=8)
    with pytest.raises(checks.Violation):
        checks.assert_reused(completion(cached_tokens=cached, evaluated_tokens=evaluated), at_least=7, at_most=8)


def test_drafts_must_be_both_accepted_and_rejected():
    checks.assert_drafts_went_both_ways([completion(drafts=2, accepted_drafts=1)])
    with pytest.raises(checks.Violation):
        checks.assert_drafts_went_both_ways([completion(drafts=2)])
    with pytest.raises(checks.Inconclusive):
        checks.assert_drafts_went_both_ways([completion(drafts=2, accepted_drafts=2)])


def test_probabilities_are_compared_as_log_odds():
    checks.assert_same_answers(judgement(0.5), reference=judgement(0.51), source="alone")
    with pytest.raises(checks.Violation, match="nats apart"):
        checks.assert_same_answers(judgement(0.001), reference=judgement(0.002), source="alone")


@pytest.mark.parametrize("result", ["null", '""', '" \\n"', "[]", "{}"])
def test_empty_return_is_invalid(result):
    checks.assert_valid_instruction('{"op":"RETURN","args":{"result":0}}')
    with pytest.raises(checks.Violation, match="RETURN is empty"):
        checks.assert_valid_instruction(f'{{"op":"RETURN","args":{{"result":{result}}}}}')


def test_an_answer_or_another_status_is_not_a_refusal():
    with pytest.raises(checks.Violation, match="got an answer"), checks.assert_refused("it", status=400):
        pass
    with pytest.raises(checks.Violation, match="wrong status"), checks.assert_refused("it", status=400):
        raise checks.Refused("HTTP 500", 500, "")


def test_agreement_is_gated_by_thresholds():
    def replies(*values):
        return [{"answers": {"q": {"noul": value}}, "usage": {"input_tokens": 9}} for value in values]

    figures = agreement.agreement(replies(0.9, 0.45), replies(0.9, 0.65))

    assert (figures["decision_agreement"], figures["worst_dp"]) == (0.5, pytest.approx(0.2))
    assert len(agreement.breaches(figures, agreement.parse_thresholds(None))) == 3
    assert not agreement.breaches(figures, agreement.parse_thresholds("decision_agreement=.5,mean_dp=.2,worst_dp=.3"))


def test_tolerance_of_zero_is_kept():
    def prediction(logprob):
        return Completion([1], [{1: logprob}], "a", "limit", prompt_tokens=1, generated=1, tolerance=0.5)

    checks.assert_same_prediction(prediction(-0.1), reference=prediction(-0.2))
    with pytest.raises(checks.Violation, match="logprob"):
        checks.assert_same_prediction(prediction(-0.1), reference=prediction(-0.2), tolerance=0)
