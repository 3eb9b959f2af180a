"""What commit 3330cd3 offered keeps working. `stored/` is as that commit wrote it, and must never be regenerated."""

import shutil
from pathlib import Path

import pytest

from pinproof.config import load_pins
from pinproof.known import load_known_failures
from pinproof.verdicts.storage import read_report, report_to_json
from support import DROPPED_GRAMMAR, PROCESS, load, outcomes, pinproof

STORED = Path(__file__).with_name("stored")
GOLDEN_CHECK = """
from pinproof.checks import steps_of

def test_story(server, golden):
    golden("story", steps_of(server.cold("Log 53. The ferry left. ", 4)), tolerance=0.3)

def test_stage(server, stage):
    from pinproof.checks.search import budget
    from pinproof.clients.journal import journal

    server.complete("Hello", 1)
    assert stage.plan.values.seed == budget.seed == 0 and journal.exchanges[-1].path == "/completion"
    assert stage.context.own_model.name == "attention" and "llama" in stage.targets
"""


def test_pins_and_known_failures_open():
    assert {name: str(pin) for name, pin in load_pins(STORED / "pins.toml", "cuda").pins.items()} == {
        "llama": "11541",
        "ik": "crate:0.1.1",
    }
    first, second = load_known_failures(STORED / "known-failures.toml")
    assert first.covers("wire/test_fields.py::test_ignore_eos_goes_on[llama]", "8224", "cpu")
    assert second.excuses(
        "llama crashed with exit code 134 (abort); its log ends:\n  a.cpp:1: failed to remove sequence 0"
    )


@pytest.mark.parametrize("name", ["7327", "9222", "shard-1"])
def test_report_opens_whole(name):
    assert report_to_json(read_report(STORED / f"{name}.json")) == load(STORED / f"{name}.json")


def test_reports_diff_and_merge_in_every_format():
    formats = ["--json=r.json", "--html=r.html", "--markdown=r.md", "--junit=r.xml"]

    pinproof("diff", STORED / "7327.json", STORED / "9222.json", *formats, status=1)
    assert [check["id"] for check in load("r.json")["regressed"]] == [DROPPED_GRAMMAR]

    pinproof("merge", STORED / "shard-1.json", STORED / "shard-2.json", *formats)
    assert outcomes("r.json") == outcomes(STORED / "9222.json")


def test_every_check_id_remains():
    selections = [["--profile=thorough"], ["--only=bench"], ["--model=probe:hybrid"]]
    listed = {line for each in selections for line in pinproof("check", "--list", *PROCESS, *each).split("\n")}

    assert set((STORED / "ids.txt").read_text().split("\n")) - listed == set()


@pytest.mark.engines
def test_trace_replays_and_a_report_is_compared_with_a_pin():
    pinproof("check", "--llama=9222", *PROCESS, "--traces", STORED / "traces", "-k", "test_traces", "--json=r.json")

    assert list(outcomes("r.json").values()) == ["passed"] * 3
    assert "REGRESSED" in pinproof("diff", STORED / "7327.json", 9222, "-k", DROPPED_GRAMMAR, *PROCESS, status=1)


@pytest.mark.engines
def test_documented_plugin_example_and_golden_run(pytester):
    for name in ("conftest.py", "test_mine.py"):
        shutil.copy(STORED / f"{name}.txt", pytester.path / name)
    shutil.copytree(STORED / "goldens", pytester.path / "goldens")
    pytester.makepyfile(test_more=GOLDEN_CHECK)

    result = pytester.runpytest_subprocess("--llama", "9222", "--model", "probe:attention", *PROCESS, "--json=r.json")

    result.assert_outcomes(passed=3)
    assert result.ret == 0 and "test_mine.py::test_warm_is_cold[llama]" in outcomes(pytester.path / "r.json")
