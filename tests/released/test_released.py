"""What was released keeps working. Each folder here is as the commit of its name wrote it, and is never regenerated."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from pinproof.builds.bundle import archive
from pinproof.config.known_failures import load_known_failures
from pinproof.config.pins_file import load_pins
from pinproof.results.defects.expectations import Expectations
from pinproof.results.storage import read_report, report_to_json
from support import DROPPED_GRAMMAR, PROCESS, load, outcomes, pinproof

STORED, LATER = (Path(__file__).with_name(commit) for commit in ("3330cd3", "1855464"))
FAILS_IN_ANOTHER_WAY = "chat/test_launch.py::test_constraint_at_launch[llama-json-schema-chat]"
GOLDEN_CHECK = """
from pinproof.checks import steps_of

def test_story(server, golden):
    golden("story", steps_of(server.cold("Log 53. The ferry left. ", 4)), tolerance=0.3)"""


def test_pins_and_known_failures_open():
    assert {name: str(pin) for name, pin in load_pins(STORED / "pins.toml", "cuda").pins.items()} == {
        "llama": "11541",
        "ik": "crate:0.1.1",
    }
    first, second = load_known_failures(STORED / "known-failures.toml")
    assert (first.builds, second.symptom) == (("7700..8646",), "failed to remove sequence|n_past was set to")


def holds(now, stored):
    """Whether all that was stored is still there. A migration may add keys."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize(
    "path",
    [*STORED.glob("*.json"), *LATER.glob("[0-9]*.json")],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_report_opens_whole_and_each_failure_is_its_defect(path):
    report = read_report(path)

    assert holds(report_to_json(report), load(path))
    assert all(Expectations().explanation(each, "cpu") for each in report.checks if each.outcome == "known")


def test_acceptances_by_symptom_still_accept():
    sides = LATER / "8646.json", LATER / "9222.json"

    pinproof("diff", *sides, "--known-failures", LATER / "known-failures.toml", "--json=r.json", status=1)

    assert len(load("r.json")["accepted"]) == 3
    assert [each["id"] for each in load("r.json")["regressed"]] == [FAILS_IN_ANOTHER_WAY]


def test_manifest_of_a_bundle_opens():
    manifest = archive._manifest((LATER / "manifest.json").read_bytes(), LATER)

    assert holds(json.loads(json.dumps(asdict(manifest))) | {"format": 1}, load(LATER / "manifest.json"))


@pytest.mark.engines
def test_stored_failures_and_acceptances_fit_those_of_a_new_run():
    ids = " or ".join(outcomes(LATER / "8646.json"))

    accepted = f"--known-failures={LATER / 'known-failures.toml'}"

    output = pinproof("diff", LATER / "8646.json", 9222, "-k", ids, *PROCESS, accepted, "--json=d.json", status=1)

    assert [len(load("d.json")[key]) for key in ("regressed", "accepted", "failing_on_both")] == [1, 3, 3]
    assert FAILS_IN_ANOTHER_WAY in output
    pinproof("check", "--llama=9222", *PROCESS, "--traces", LATER / "traces", "-k", "test_replies_are_as_recorded")


@pytest.mark.engines
def test_report_with_traces_or_a_model_gives_its_verdict():
    Path(pinproof("model", "attention").strip()).rename("mine.gguf")
    for name, option in {"with-traces": f"--traces={STORED / 'traces'}", "with-model": "--model=mine.gguf"}.items():
        keyword = load(path := STORED / f"{name}.json")["settings"]["k"]

        assert pinproof("diff", path, 9222, option, "-k", keyword, *PROCESS).startswith("SAFE")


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

    result.assert_outcomes(passed=2)
    assert result.ret == 0 and "test_mine.py::test_warm_is_cold[llama]" in outcomes(pytester.path / "r.json")
