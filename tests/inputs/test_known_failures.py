from pathlib import Path

import pytest

from pinproof import resources
from pinproof.errors import BadInput, Inconclusive, Unsupported, Violation
from pinproof.known import id_matches, load_known_failures
from pinproof.session.verdict import judge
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
    listing = pinproof("check", "--list", "--profile=thorough", "--runtime=process").split("\n")
    listing += pinproof("check", "--list", "--model=probe:hybrid", "--server-args=-np 2", "--runtime=process").split(
        "\n"
    )
    ids = listing + [each.replace("[llama", "[ik") for each in listing]
    patterns = [pattern for known in load_known_failures(resources.KNOWN_FAILURES) for pattern in known.checks]
    assert patterns
    assert [pattern for pattern in patterns if not any(id_matches(pattern, each) for each in ids)] == []
