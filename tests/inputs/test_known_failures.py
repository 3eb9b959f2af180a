from pathlib import Path

import pytest

from pinproof import resources
from pinproof.errors import BadInput, Inconclusive, Unsupported, Violation
from pinproof.known import all_known_failures, id_matches, load_known_failures
from pinproof.session.verdict import judge
from pinproof.symptoms import CONTROL_FAILED
from support import pinproof

ENTRY = '[[failure]]\nchecks = "a.py::test_x"\nbuilds = ["10..20", "b30", "crate:0.1.1"]\nreason = "why"\n'


def read(text):
    Path("known.toml").write_text(text)
    return load_known_failures(Path("known.toml"))


def test_entry_covers_its_builds_and_parameters_only():
    (known,) = read(ENTRY)
    covered = [
        build for build in ("9", "10", "20", "21", "30", "crate:0.1.1") if known.covers("a.py::test_x[p]", build, "cpu")
    ]
    assert covered == ["10", "20", "30", "crate:0.1.1"]
    assert not known.covers("a.py::test_xy", "10", "cpu")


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
    assert judge(error, read(ENTRY + 'symptom = "dropped"'), strict=True).outcome == outcome


def test_bug_in_a_check_is_an_error():
    with pytest.raises(KeyError) as caught:
        {}["missing"]
    assert judge(caught.value, read(ENTRY), strict=True).outcome == "error"


def test_intermittent_failure_may_pass():
    assert judge(None, read(ENTRY + "intermittent = true"), strict=True).outcome == "passed"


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


def test_each_shipped_pattern_names_a_check():
    template = f"--template={resources.ROOT / 'fixtures/templates/json-calls.jinja'}"
    listing = pinproof("check", "--list", template, "--profile=thorough", "--runtime=process").split("\n")
    listing += pinproof("check", "--list", "--model=probe:hybrid", "--server-args=-np 2", "--runtime=process").split(
        "\n"
    )
    listing += pinproof("check", "--list", "--device=lavapipe", "--runtime=process").split("\n")
    ids = listing + [each.replace("[llama", "[ik") for each in listing]
    patterns = [pattern for known in all_known_failures(None) for pattern in known.checks]
    assert patterns
    assert [pattern for pattern in patterns if not any(id_matches(pattern, each) for each in ids)] == []


@pytest.mark.parametrize(
    "symptom", ["", 'symptom = "."', 'symptom = ".*"', 'symptom = "llama|x|loaded"', 'symptom = "x"\nfault = "wrong"']
)
def test_entry_that_does_not_name_a_crash_or_a_hang_excuses_neither(symptom):
    (entry,) = read(ENTRY + symptom)

    assert entry.excuses("x is wrong")
    assert not entry.excuses("llama crashed with exit code 139; its log ends:\n  x loaded")
    assert not entry.excuses("llama gave no answer to POST /x within 2 s")


@pytest.mark.parametrize(
    ("check", "build", "summary"),
    [
        (
            "cache/a.py::test_b[llama-own]",
            "9222",
            "llama crashed with exit code 139; its log ends:\n  n_past was set to 1",
        ),
        (
            "cache/a.py::test_cache_n_grows[ik-hybrid]",
            "src:d79b25a42ed4",
            "the cold run chose 6 with a lead of 25 nats",
        ),
        (
            "wire/a.py::test_broken_grammar_is_refused[llama]",
            "9222",
            "llama crashed with exit code 134:\nsilently dropped",
        ),
        (
            "wire/a.py::test_broken_grammar_is_refused[llama]",
            "7423",
            f"{CONTROL_FAILED}: llama crashed with exit code 139",
        ),
    ],
)
def test_shipped_list_hides_no_other_fault(check, build, summary):
    listed = [entry for entry in all_known_failures(None) if entry.covers(check, build, "cpu")]

    assert listed and not any(entry.excuses(summary) for entry in listed)


def test_each_shipped_entry_names_a_symptom():
    assert [entry.where for entry in all_known_failures(None) if not entry.names_a_symptom] == []


@pytest.mark.parametrize("bound", ["", "max_nats = 99"])
@pytest.mark.parametrize("value", ["nan", "-inf"])
def test_number_that_is_not_finite_exceeds_every_bound(bound, value):
    (entry,) = read(f'{ENTRY}symptom = "the cold run"\n{bound}')

    assert entry.excuses("at token 0 the logprob of 5 is -3.000, but the cold run has -1.000")
    assert not entry.excuses(f"at token 0 the logprob of 5 is {value}, but the cold run has -1.000")
