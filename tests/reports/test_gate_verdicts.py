"""Costs and slowdowns in the verdict, and their acceptance."""

from dataclasses import replace

import pytest

from pinproof.commands.runs.acceptance import write_acceptance
from pinproof.commands.runs.gate.costs import ACCEPTANCE, FOOTPRINT
from pinproof.commands.runs.gate.footprint import Footprint
from pinproof.config.known_failures import load_known_failures
from pinproof.results.defects.expectations import Expectations
from pinproof.results.records import SpeedCase
from pinproof.results.report.junit import junit_xml
from pinproof.results.report.terminal import verdict_text
from pinproof.results.storage import report_from_json
from pinproof.results.verdict import Terms, decide
from support import check, report

SOUND = Footprint(ready_seconds=5, device_mebibytes=900, peak_mebibytes=200, growth_kibibytes=0, requests=100)


def judged(*cases, known=(), pin="2"):
    old, new = (report_from_json(report(check("a"), pin=each)) for each in ("1", pin))
    return decide(new, old, Terms(Expectations(known), speed=cases))


def slower(ratio, name="llama generation"):
    return SpeedCase(name=name, slower=True, decided=True, ratio=ratio, low=ratio, high=ratio)


@pytest.mark.parametrize(
    ("change", "worse"),
    [
        ({"peak_mebibytes": 240}, ["llama peak memory"]),
        ({"peak_mebibytes": 210, "growth_kibibytes": 2, "ready_seconds": 5.3, "device_mebibytes": 500}, []),
        ({"growth_kibibytes": 8}, ["llama memory growth"]),
        ({"device_mebibytes": 1080}, ["llama device buffers"]),
        ({"ready_seconds": 6}, ["llama time to ready"]),
    ],
)
def test_a_cost_is_worse_only_past_its_line(change, worse):
    cases = [cost.case("llama", SOUND, replace(SOUND, **change)) for cost in FOOTPRINT]

    assert [case.name for case in cases if case.slower] == worse
    assert judged(*cases).status == (1 if worse else 0)


def test_a_figure_that_new_hides_is_not_verified():
    cases = [cost.case("llama", SOUND, replace(SOUND, device_mebibytes=None)) for cost in FOOTPRINT]

    assert judged(*cases).status == 3


@pytest.mark.parametrize(("share", "status"), [(0.0, 1), (0.48, 1), (0.58, 0), (0.9, 0)])
def test_lost_draft_acceptance_is_a_regression(share, status):
    assert judged(ACCEPTANCE.case("llama", 0.6, share)).status == status


def test_accepted_slowdown_covers_that_case_build_and_size(tmp_path):
    path = tmp_path / "known-failures.toml"
    assert write_acceptance(judged(slower(1.3)), path, "we have time") == 1
    known = load_known_failures(path)

    verdict = judged(slower(1.3), known=known)

    assert verdict.status == 0 and "Accepted: we have time" in verdict_text(verdict)
    assert "<failure" not in junit_xml(verdict)
    assert judged(slower(2), known=known).status == 1
    assert judged(slower(1.3, "llama MTP"), known=known).status == 1
    assert judged(slower(1.3), known=known, pin="3").status == 1
    assert judged(
        SpeedCase(name="llama generation", broken=True, skipped="it crashed"), slower(1.3), known=known
    ).status


def test_workload_that_stays_unclear_is_not_verified():
    noisy = SpeedCase(name="llama cold step", ratio=1.04, low=1.01, high=1.49)
    clear = SpeedCase(name="llama warm step", ratio=1, low=0.99, high=1.01, decided=True)

    assert (judged(noisy).status, judged(noisy, clear).status, judged(clear).status) == (3, 3, 0)
