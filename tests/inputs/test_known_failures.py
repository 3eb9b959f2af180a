from pathlib import Path

import pytest

from pinproof.config.known_failures import load_known_failures
from pinproof.errors import CONTROL_FAILED, BadInput, Crashed, Inconclusive, Refused, Unsupported, Violation
from pinproof.plugin.outcome import ending_of
from pinproof.results.defects.expectations import Expectations, ruled
from pinproof.results.old_messages import failure_in
from pinproof.results.records import CheckResult, TargetFacts
from pinproof.system import wildcards

ENTRY = '[[failure]]\nchecks = "a.py::test_x"\nbuilds = ["10..20", "b30", "crate:0.1.1"]\nreason = "why"\n'


def read(text):
    Path("known.toml").write_text(text)
    return load_known_failures(Path("known.toml"))


def outcome_under(entries, outcome="failed", summary="", failure=None, build="10", name="a.py::test_x[p]"):
    failure = failure or (failure_in(summary) if outcome == "failed" else None)
    check = CheckResult(id=name, promise="custom", target="llama", outcome=outcome, summary=summary, failure=failure)
    target = TargetFacts(name="llama", pin=build, runtime="process")
    return ruled(check, Expectations(entries).of(check, target, "cpu")).outcome


def judged(error, entries):
    try:
        raise error or StopIteration
    except Exception as raised:
        ending = ending_of(error and raised)
    return outcome_under(entries, ending.outcome, ending.summary, ending.failure)


def excuses(entries, summary):
    return outcome_under(entries, summary=summary) == "known"


def test_entry_covers_its_builds_and_parameters_only():
    builds = ("9", "10", "20", "21", "30", "crate:0.1.1")

    covered = [build for build in builds if outcome_under(read(ENTRY), build=build) == "known"]

    assert covered == ["10", "20", "30", "crate:0.1.1"]
    assert outcome_under(read(ENTRY), name="a.py::test_xy") == "failed"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (Violation("it was dropped"), "known"),
        (Violation("it crashed"), "failed"),
        (None, "error"),
        (Unsupported("no such flag"), "unsupported"),
        (Inconclusive("did not engage"), "error"),
    ],
)
def test_only_the_listed_symptom_is_known_and_a_pass_is_an_error(error, outcome):
    assert judged(error, read(ENTRY + 'symptom = "dropped"')) == outcome


def test_bug_in_a_check_is_an_error():
    with pytest.raises(KeyError) as caught:
        {}["missing"]
    assert judged(caught.value, read(ENTRY)) == "error"


def test_intermittent_failure_may_pass():
    assert judged(None, read(ENTRY + "intermittent = true")) == "passed"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY + ENTRY + 'symtom = "x"', ":9: unknown key 'symtom'; did you mean 'symptom'"),
        (ENTRY.replace('reason = "why"', ""), "reason must be given"),
        (ENTRY.replace("10..20", "20..10"), ":3: builds has '20..10'"),
        (ENTRY + 'symptom = "("', "not a regular expression"),
    ],
)
def test_mistake_is_named_with_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_long_list_is_matched_without_trying_every_entry(monkeypatch):
    entries = read("".join(ENTRY.replace("test_x", f"test_{index}[*]") for index in range(10_000)))
    tried = []
    monkeypatch.setattr(wildcards, "id_matches", lambda pattern, name: tried.append(pattern) or True)

    found = Expectations(entries).listed(
        "a.py::test_9876[llama]", TargetFacts(name="llama", pin="10", runtime=""), "cpu"
    )

    assert [entry.where for entry in found] == [f"known.toml:{4 * 9876 + 1}"] and len(tried) == 1


@pytest.mark.parametrize(
    ("keys", "failure", "outcome"),
    [
        ('code = "token-count"\nmax_size = 1', Violation("", code="token-count", size=1), "known"),
        ('code = "token-count"\nmax_size = 1', Violation("", code="token-count", size=500), "failed"),
        ('code = "token-count"', Violation("", code="token-count", size=float("nan")), "failed"),
        ('code = "token*"', Violation("", code="token-count", size=float("inf")), "failed"),
        ('code = "token-count"', Violation("", code="other"), "failed"),
        ('code = "exit-134: *"', Crashed("", code="exit-134: bad cell"), "known"),
        ('code = "*"', Crashed("", code="exit-134: bad cell"), "failed"),
        ('code = "control*"', Violation("", code=CONTROL_FAILED), "failed"),
        ('symptom = "HTTP 500"\nfault = "wrong"', Refused("HTTP 500", 500, "no"), "known"),
    ],
)
def test_entry_covers_its_code_up_to_its_size(keys, failure, outcome):
    assert judged(failure, read(ENTRY + keys)) == outcome


@pytest.mark.parametrize(
    "symptom", ["", 'symptom = "."', 'symptom = ".*"', 'symptom = "llama|x|loaded"', 'symptom = "x"\nfault = "wrong"']
)
def test_entry_that_does_not_name_a_crash_or_a_hang_excuses_neither(symptom):
    entries = read(ENTRY + symptom)

    assert excuses(entries, "x is wrong")
    assert not excuses(entries, "llama crashed with exit code 139; its log ends:\n  x loaded")
    assert not excuses(entries, "llama gave no answer to POST /x within 2 s")


@pytest.mark.parametrize("bound", ["", "max_nats = 99"])
@pytest.mark.parametrize("value", ["nan", "-inf"])
def test_number_that_is_not_finite_exceeds_every_bound(bound, value):
    entries = read(f'{ENTRY}symptom = "the cold run"\n{bound}')

    assert excuses(entries, "at token 0 the logprob of 5 is -3.000, but the cold run has -1.000")
    assert not excuses(entries, f"at token 0 the logprob of 5 is {value}, but the cold run has -1.000")
