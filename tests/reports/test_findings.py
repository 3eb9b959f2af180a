"""A verdict is read in a minute, and its findings are accepted one at a time."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinproof.commands.runs.acceptance import accept
from pinproof.config.known_failures import load_known_failures
from pinproof.results.defects.expectations import Expectations
from pinproof.results.findings import KINDS, findings_of
from pinproof.results.report.documents import to_json, verdict_from
from pinproof.results.report.terminal import verdict_text
from pinproof.results.storage import report_from_json
from pinproof.results.verdict import Terms, decide
from support import check, load, pinproof, report, verdict

ID = "cache/test_mine.py::test_number_{}[llama]"


def failing(number, kind="wrong", code=None, **more):
    told = {"summary": f"fault {number} shows " + "at length " * number, "statement": "It holds. " * number}
    return check(ID.format(number), "failed", failure={"kind": kind, "code": code or f"fault-{number}"}, **told | more)


def passing(*numbers):
    return [check(ID.format(number)) for number in numbers]


def save(**reports):
    for name, document in reports.items():
        Path(f"{name}.json").write_text(json.dumps(document))


def names_in(output):
    return re.findall(rf"^(?:{'|'.join(KINDS)}) +(\S+)", output, re.M)


@settings(max_examples=30)
@given(kinds=st.lists(st.sampled_from(KINDS[:4]), max_size=60), left_out=st.integers(0, 30), is_diff=st.booleans())
def test_verdict_fits_a_screen_with_the_worst_first(kinds, left_out, is_diff):
    asked = {"left_out": [f"thing {number}." for number in range(left_out)]}
    new = report(*(failing(*each) for each in enumerate(kinds)), *passing(99), pin="2", asked=asked)
    found = verdict(new, report(*passing(*range(len(kinds)), 99)) if is_diff else None)

    text = verdict_text(found)

    assert len(text.splitlines()) <= (45 if kinds else 12) and "::" not in text
    assert [each.kind for each in findings_of(found)] == sorted(kinds, key=KINDS.index)
    assert names_in(text) == [each.name for each in findings_of(found)][: len(names_in(text))]
    assert bool(names_in(text)) == bool(kinds) and len(set(names_in(verdict_text(found, True)))) == len(kinds)
    assert all(each in text for each in asked["left_out"])


def test_what_does_not_affect_you_is_a_count():
    old, new = (
        report(*passing(0), mine, pin=pin, settings={"relies_on": ["cache"]})
        for pin, mine in (("1", check(ID.format(1), promise="chat")), ("2", failing(1, promise="chat")))
    )

    text = verdict_text(found := verdict(new, old))

    assert text.startswith("SAFE") and "Also: 1 finding in" in text and "fault 1" not in text
    assert "fault 1" in verdict_text(found, verbose=True)


@pytest.mark.parametrize("command", [["diff", "old.json", "new.json"], ["merge", "new.json"]], ids=["diff", "check"])
def test_findings_are_accepted_one_at_a_time(command):
    save(old=report(*passing(1, 2, 3)), new=report(failing(1), failing(2, "crash"), *passing(3), pin="2"))
    crash, wrong = names_in(pinproof(*command, "--json=run.json", status=1, brief=True))
    source = ["--from", "run.json"] * (command[0] == "merge")

    first = pinproof("accept", wrong, "--reason", "harmless", *source)
    again = pinproof("accept", wrong, "--reason", "harmless", *source, status=2)
    second = pinproof("accept", crash, "--reason", "never reached", *source)

    assert "1 finding affects you" in first and f"Still open: {crash}" in first and crash in again
    assert re.search("now reads: (SAFE|HOLDS)", second)
    after = pinproof("diff", "old.json", "new.json", brief=True)
    assert "Accepted: harmless" in after and "Accepted: never reached" in after
    assert "left no finding" in pinproof("accept", crash, "--reason", "x", status=2)


def test_accepting_one_fault_of_a_check_leaves_its_others():
    def run(pin, *codes):
        cases = [{"key": key, "sent": key, "breaches": [{"code": key, "says": key}] * (key in codes)} for key in "ab"]
        told = {"evidence": {"generated": True, "cases": cases}}
        return report(failing(1, code=codes[0], **told) if codes else check(ID.format(1), **told), pin=pin)

    save(old=run("1"), new=run("2", "a", "b"))
    first, second = names_in(pinproof("diff", "old.json", "new.json", status=1, brief=True))

    pinproof("accept", first, "--reason", "harmless")

    assert names_in(pinproof("diff", "old.json", "new.json", status=1, brief=True)) == [second]


def test_what_cannot_be_accepted_is_refused_and_nothing_is_written():
    line = "deployment/test_launch.py::test_line_starts[llama]"
    save(old=report(check(line), *passing(1)), new=report(failing(0) | {"id": line}, failing(1), pin="2"))
    output = pinproof("diff", "old.json", "new.json", status=1, brief=True)
    refused, wrong = names_in(output)

    assert output.rstrip().endswith("mend your launch line, and run this again.")
    assert "cannot be accepted" in pinproof("accept", wrong, refused, "--reason", "x", status=2)
    assert f"did you mean {wrong!r}" in pinproof("accept", wrong[:-1], "--reason", "x", status=2)
    assert "--reason" in pinproof("accept", wrong, "--reason", "...", status=2)
    assert not Path("known-failures.toml").exists()


@settings(max_examples=60)
@given(
    code=st.text("ab *\\'\"\n\té[:", min_size=1).map(lambda text: f"fault: {text}"), size=st.none() | st.floats(0, 1e6)
)
def test_any_failure_can_be_accepted(code, size):
    (path := Path("known-failures.toml")).unlink(missing_ok=True)
    old = report(*passing(1))
    new = report(failing(1) | {"failure": {"kind": "wrong", "code": code, "size": size}}, pin="2")

    accept(findings_of(found := verdict(new, old)), found, path, "harmless")

    assert verdict_from(to_json(found), Expectations(load_known_failures(path))).status == 0


@pytest.mark.parametrize("text", [b"# ours", b"format = 2", b"# ours\r\nformat = 1\r\n"])
def test_accepting_keeps_the_file_as_it_was_saved(text):
    (path := Path("known-failures.toml")).write_bytes(text)
    found = verdict(report(failing(1), pin="2"), report(*passing(1)))

    accept(findings_of(found), found, path, "harmless")

    assert len(load_known_failures(path)) == 1 and (b"# ours" in path.read_bytes()) == (b"# ours" in text)
    assert path.read_bytes().count(b"\r\n") == path.read_bytes().count(b"\n") * (b"\r" in text)


def test_parts_of_a_diffs_report_keep_what_it_could_not_do():
    old, new = (report_from_json(report(*passing(1), pin=pin)) for pin in "12")

    saved = to_json(decide(new, old, Terms(gaps=["an overlay cannot be read"])))

    assert "an overlay cannot be read" in verdict(saved["new"], saved["old"]).reasons[0]


def test_sentence_of_a_crash_has_the_servers_last_words():
    said = "llama crashed; its log ends:\n  x.cpp:7: GGML_ASSERT(n > 0) failed\n  slot released\nPOST /completion"

    (finding,) = findings_of(verdict(report(failing(1, "crash", summary=said))))

    assert finding.sentence.endswith("GGML_ASSERT(n > 0) failed")


def test_each_finding_has_a_script_under_its_name():
    steps = {"expected": "It holds.", "requests": ["echo the request was sent"]}
    named = {"known": {"name": "../../a b;c", "reason": "It breaks."}, "outcome": "known"}
    save(old=report(*passing(1)), new=report(failing(1, reproduction=steps) | named, pin="2"))

    pinproof("diff", "old.json", "new.json", "--json=run.json", status=1)

    (finding,) = load("run.json")["findings"]
    assert (finding["name"], finding["reproduce"]) == ("a-b-c", ".pinproof/a-b-c.sh")
    assert "the request was sent" in subprocess.run([finding["reproduce"]], capture_output=True, text=True).stdout
