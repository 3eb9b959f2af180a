"""What a diff says of a check that is made of cases."""

import json
from pathlib import Path

import pytest

from pinproof.checks.generated import rules
from pinproof.checks.generated.dialects import Said
from pinproof.checks.generated.scenario import Request
from pinproof.commands.runs.confirming import RERUNS, reruns_due
from pinproof.errors import Kind
from pinproof.oracles.cases import Breach, Case, as_evidence
from pinproof.results.findings import findings_of
from pinproof.results.verdict import Standing
from support import check, load, pinproof, report, verdict

ID = "explore/test_scenarios.py::test_scenario[llama-attention.plain.1-0]"
SOUND = Case(key="step 1", sent="a request", text="abc", reused=100, held=True, numbers=[-1.0], tolerance=0.01)


def broken(key, code):
    return SOUND.model_copy(update={"key": key, "breaches": [Breach(code=code, says=code)]})


def run(*cases, pin, **more):
    faults = [each for case in cases for each in case.breaches]
    failure = {"failure": {"kind": "wrong", "code": faults[0].code}} if faults else {}
    evidence = {"generated": True} | as_evidence(cases)
    return report(check(ID, "failed" if faults else "passed", "explore", evidence=evidence, **failure), pin=pin, **more)


@pytest.mark.parametrize(
    ("old", "new", "standing"),
    [
        ({}, {}, Standing.HOLDS),
        ({}, {"text": "abd"}, Standing.CHANGED),
        ({"firm": 2}, {"text": "abd"}, Standing.HOLDS),
        ({"firm": 2}, {"text": "axc"}, Standing.CHANGED),
        ({}, {"text": "abd", "basis": "another prompt"}, Standing.HOLDS),
        ({}, {"numbers": [-1.005]}, Standing.HOLDS),
        ({}, {"numbers": [-1.1]}, Standing.CHANGED),
        ({}, {"numbers": [float("nan")]}, Standing.CHANGED),
        ({}, {"refusal": "http-400"}, Standing.REGRESSED),
        ({"documented": False}, {"refusal": "http-400"}, Standing.CHANGED),
        ({"refusal": "http-400"}, {}, Standing.HOLDS),
        ({}, {"held": False}, Standing.REGRESSED),
        ({}, {"reused": 95}, Standing.HOLDS),
        ({}, {"reused": 40}, Standing.REGRESSED),
        ({"drafts": [9, 5]}, {"drafts": [9, 1]}, Standing.CHANGED),
    ],
)
def test_case_is_held_to_olds(old, new, standing):
    found = verdict(run(SOUND.model_copy(update=new), pin="2"), run(SOUND.model_copy(update=old), pin="1"))

    assert [each.standing for each in found.rulings] == [standing]
    assert found.status == (standing is Standing.REGRESSED)


def test_fault_on_both_builds_is_carried_and_hides_no_new_one():
    old, other = broken("step 1", "alive: old"), SOUND.model_copy(update={"key": "step 2"})

    same = verdict(run(old, other, pin="2"), run(old, other, pin="1"))
    worse = verdict(run(old, broken("step 2", "alive: new"), pin="2"), run(old, other, pin="1"))

    assert (same.status, same.rulings[0].standing) == (0, Standing.CARRIED)
    assert (worse.status, worse.rulings[0].check.fault.code) == (1, "alive: new")


@pytest.mark.parametrize(
    ("texts_of_old", "standing"), [(("abc", "abc"), Standing.CHANGED), (("abc", "xyz"), Standing.HOLDS)]
)
def test_answer_has_changed_only_if_old_keeps_to_one(texts_of_old, standing):
    def twice(texts, pin):
        first, second = (run(SOUND.model_copy(update={"text": text}), pin=pin) for text in texts)
        first["checks"][0]["reruns"] = second["checks"]
        return first

    assert verdict(twice(("fog", "mist"), "2"), twice(texts_of_old, "1")).rulings[0].standing is standing


def lost(code, kind):
    return SOUND.model_copy(update={"refusal": code, "breaches": [Breach(code=f"alive: {code}", says=code, kind=kind)]})


@pytest.mark.parametrize("now", [Kind.REFUSED, Kind.CRASH, Kind.HANG])
@pytest.mark.parametrize("was", [Kind.REFUSED, Kind.CRASH, Kind.HANG])
def test_request_that_both_builds_lose_blocks_only_if_it_now_takes_the_server_down(was, now):
    found = verdict(run(lost("other words", now), pin="2"), run(lost("some words", was), pin="1"))

    is_worse = was is Kind.REFUSED and now is not Kind.REFUSED
    assert found.status == is_worse
    assert reruns_due(found) == ({ID: RERUNS} if is_worse else {})


def test_lost_request_excuses_no_other_step_and_no_other_rule():
    old, sound = lost("exit-134", Kind.CRASH), SOUND.model_copy(update={"key": "step 2"})
    before = run(old, sound, pin="1")

    assert verdict(run(old, old.model_copy(update={"key": "step 2"}), pin="2"), before).status == 1
    assert verdict(run(broken("step 1", "same-answer: text"), sound, pin="2"), before).status == 1


def test_other_answer_is_a_regression_if_the_users_traffic_has_its_field():
    was = SOUND.model_copy(update={"fields": ["top_k"]})
    settings = {"settings": {"traffic_fields": ["prompt", "top_k"]}}

    assert verdict(run(was.model_copy(update={"text": "x"}), pin="2", **settings), run(was, pin="1")).status == 1


def test_one_acceptance_covers_each_new_fault_of_a_check_and_no_later_one():
    keys = ["step 1", "step 2", "step 3"]
    sound = [SOUND.model_copy(update={"key": key}) for key in keys]
    faults = [broken(key, f"alive: in {key}") for key in keys]
    for name, cases in {"old": sound, "new": [*faults[:2], sound[2]], "later": faults}.items():
        Path(f"{name}.json").write_text(json.dumps(run(*cases, pin="1" if name == "old" else "2")))

    pinproof("diff", "old.json", "new.json", "--json=d.json", status=1)
    pinproof("diff", "old.json", "new.json", "--accept", "fine")

    assert [(each["kind"], each["checks"]) for each in load("d.json")["findings"]] == [("wrong", [ID])] * 2
    assert "in step 3" in pinproof("diff", "old.json", "later.json", status=1)


@pytest.mark.parametrize("symptom", [{"held": False}, {"refusal": "exit-134"}, {"text": "abd"}])
def test_case_that_breaks_a_rule_is_one_finding(symptom):
    new = broken(SOUND.key, "alive: exit-134").model_copy(update=symptom)

    (finding,) = findings_of(verdict(run(new, pin="2"), run(SOUND, pin="1")))

    assert finding.blocks and finding.rulings[0].check.fault.code == "alive: exit-134"


@pytest.mark.parametrize(("text", "faults"), [(" one", 0), ("one", 0), ("fog", 1)])
def test_one_token_is_too_few_for_three_letters_unless_it_is_a_trimmed_word(text, faults):
    case, said = Case(key="step 1", sent=""), Said([text], prompt_tokens=3, generated=1)

    rules.adds_up(case, rules.Exchange(Request("POST /chat/completions"), {}, said))

    assert len(case.breaches) == faults
