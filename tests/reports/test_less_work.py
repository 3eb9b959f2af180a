"""A diff spares OLD most checks, and reruns one check for each cause. Neither may change the verdict."""

from hypothesis import given, settings
from hypothesis import strategies as st

from drawn import CRASH, DROPPED, IDS, checks, result, terms
from pinproof.commands.runs.confirming import RERUNS, RERUNS_OF_A_RACE, reruns_due
from pinproof.results.records import ModelFacts, Report, TargetFacts
from pinproof.results.shards import extended
from pinproof.results.sparing import needed_on_old
from pinproof.results.verdict import Standing, decide

NAMES = (*IDS, "d", "e", "f")
EVIDENCE = [{}] * 4 + [
    {"meaning": {"slots": 1}},
    {"meaning": {"slots": 4}},
    {"logprobs": [{"7": -0.1}]},
    {"logprobs": [{"7": -3.0}]},
    {"vectors": [[1.0, 0.0]]},
    {"vectors": [[0.0, 1.0]]},
]
ONLY_NEWS_OF_OLD = (Standing.FIXED, Standing.GAINED)


def run_of(pin, found, **more):
    return Report(targets=[TargetFacts(name="llama", pin=pin, runtime="process")], checks=list(found), **more)


@st.composite
def pairs(draw):
    """A check leaves the same kind of evidence on each build, and can be judged on OLD."""
    sides = [], []
    for name in NAMES:
        promise, first = draw(st.sampled_from(["cache", "mtp"])), draw(st.sampled_from(EVIDENCE))
        second = draw(st.sampled_from([each for each in EVIDENCE if each.keys() == first.keys()]))
        was = draw(checks(name, again=False).filter(lambda each: each.seen != "error"))
        now = draw(st.just(result(name, "passed")) | checks(name, again=False))
        for side, check, evidence in zip(sides, (was, now), (first, second), strict=True):
            side.append(check.but(promise=promise, evidence=evidence))
    return run_of("1", sides[0]), run_of("2", sides[1])


def as_a_diff_runs(old, new, expectations):
    so_far = run_of("1", old.checks[:1], spared=list(NAMES[1:]))
    while needed := needed_on_old(new, so_far, expectations):
        so_far = extended(so_far, run_of("1", (each for each in old.checks if each.id in needed)))
    return so_far


@settings(max_examples=300)
@given(pair=pairs(), terms=terms)
def test_verdict_is_that_of_two_whole_runs(pair, terms):
    old, new = pair
    spared = as_a_diff_runs(old, new, terms.expectations)

    whole, quick = decide(new, old, terms), decide(new, spared, terms)

    assert (quick.status, quick.reasons) == (whole.status, whole.reasons)
    for wanted, got in zip(whole.rulings, quick.rulings, strict=True):
        is_catalogued = terms.expectations.of(wanted.check, old.targets[0], "cpu")
        may_be_unseen = wanted.standing in ONLY_NEWS_OF_OLD and not is_catalogued
        assert got.standing is wanted.standing or (may_be_unseen and got.standing is Standing.HOLDS)


def test_sound_build_needs_one_check_of_each_folder_on_old():
    old, new = (run_of(pin, (result(name, "passed") for name in NAMES)) for pin in "12")

    spared = as_a_diff_runs(old, new, decide(new).terms.expectations)

    assert len(spared.checks) == 1 and decide(new, spared).status == 0
    assert decide(spared).status == decide(spared, new).status == 3  # it is no report of a build by itself


def test_check_that_compares_the_builds_needs_a_result_on_old():
    new = run_of("2", [result("a", "passed"), result("b", "passed").but(evidence=EVIDENCE[-1])])

    assert decide(new, run_of("1", [result("a", "passed")], spared=["b"])).status == 3


def test_old_need_not_start_each_variant_of_a_model():
    def started(pin, *checksums):
        return run_of(pin, [result("a", "passed")], models=[ModelFacts(name="tiny", sha256=each) for each in checksums])

    assert decide(started("2", "plain", "variant"), started("1", "plain")).status == 0
    assert decide(started("2", "plain", "variant"), started("1", "plain", "edited")).status == 3


def due(*failures):
    old = run_of(
        "1", (result(each.id, "passed", reruns=[result(each.id, "passed")] * len(each.reruns)) for each in failures)
    )
    return reruns_due(decide(run_of("2", failures), old))


def test_one_check_of_each_cause_is_run_again():
    assert due(*(result(name, "failed", DROPPED) for name in IDS), result("d", "failed", CRASH)) == {
        "a": RERUNS,
        "d": RERUNS,
    }


def test_steady_failure_confirms_its_cause():
    steady = result("a", "failed", DROPPED, [result("a", "failed", DROPPED)] * RERUNS)

    assert due(steady, result("b", "failed", DROPPED)) == {}


def test_race_speaks_for_no_other_check():
    racing = result("a", "failed", DROPPED, [result("a", "passed")] * RERUNS)

    assert due(racing, result("b", "failed", DROPPED)) == {"a": RERUNS_OF_A_RACE - RERUNS, "b": RERUNS}


def test_own_check_that_old_fails_is_named_as_not_compared():
    mine = {"parts": ["your launch line"]}
    old = run_of("1", [result("a", "failed", DROPPED).but(**mine)])
    new = run_of("2", [result("a", "passed").but(evidence={"meaning": {"slots": 1}}, **mine)])

    assert ["comparison with OLD" in each for each in decide(new, old).not_covered] == [True]
    assert not decide(new, new).not_covered
