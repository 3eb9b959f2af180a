from pathlib import Path

import pytest

from pinproof.commands.bisect import narrow
from pinproof.errors import BadInput
from pinproof.results.report.documents import to_json
from pinproof.results.shards import join
from pinproof.results.storage import report_from_json
from pinproof.results.verdict import decide
from pinproof.system.files import write_json
from support import check, load, pinproof, report, verdict


@pytest.mark.parametrize(
    ("outcomes", "more", "status"),
    [
        (["passed", "known", "unsupported"], {}, 0),
        (["passed", "failed", "error"], {}, 1),
        (["passed", "error"], {}, 3),
        (["unsupported"], {}, 3),
        ([], {}, 3),
        (["passed"], {"partial": True}, 3),
        (["passed"], {"asked": {"promises": ["mtp"], "targets": []}}, 3),
        (["passed"], {"asked": {"promises": [], "targets": ["ik"]}}, 3),
    ],
)
def test_run_that_verified_less_than_was_asked_never_exits_0(outcomes, more, status):
    assert report(*(check(str(i), each) for i, each in enumerate(outcomes)), **more)["exit_status"] == status


@pytest.mark.parametrize(
    ("was", "now", "section", "status"),
    [
        ("passed", "failed", "regressed", 1),
        ("passed", "known", "regressed", 1),
        ("passed", "unsupported", "regressed", 1),
        ("unsupported", "failed", "new_failures", 1),
        ("passed", "error", "unjudged", 3),
        ("known", "passed", "fixed", 0),
        ("known", "failed", "failing_on_both", 0),
    ],
)
def test_diff_compares_raw_outcomes(was, now, section, status):
    diff = to_json(verdict(report(check("a"), check("b", now)), report(check("a"), check("b", was))))
    assert (len(diff[section]), diff["exit_status"]) == (1, status)


def test_diff_reads_saved_reports_with_only_the_documented_keys():
    for name, outcome in (("old", "passed"), ("new", "known")):
        minimal = {key: report(check("a", outcome))[key] for key in ("format", "targets", "checks")}
        write_json(Path(f"{name}.json"), minimal)
    formats = ["--json=d.json", "--html=d.html", "--markdown=d.md", "--junit=d.xml"]

    assert pinproof("diff", "old.json", "new.json", *formats, status=1).startswith("REGRESSED")
    assert [each["id"] for each in load("d.json")["regressed"]] == ["a"]


def test_diff_lists_fields_that_changed():
    old = report(check("a", evidence={"fields": {"/x": "object", "/x.y": "number", "/z": "object"}}))
    new = report(check("a", evidence={"fields": {"/w": "string", "/z": "array"}}))
    changed = [{"name": "/z", "old": "object", "new": "array"}]
    assert to_json(verdict(new, old))["fields"] == {"added": ["/w"], "removed": ["/x"], "changed": changed}


def merge_reports(reports):
    return [to_json(decide(each)) for each in join(list(map(report_from_json, reports)))]


def shard(index, name):
    return report(check(name), shard={"index": index, "count": 2, "selected": ["a", "b"]})


def test_missing_shard_is_exit_3_and_a_repeated_one_is_refused():
    assert merge_reports([shard(2, "b"), shard(1, "a")])[0]["exit_status"] == 0
    (merged,) = merge_reports([shard(1, "a")])
    assert (merged["exit_status"], merged["reasons"]) == (3, ["shard 2/2 is missing"])
    with pytest.raises(BadInput, match="twice"):
        merge_reports([shard(1, "a"), shard(1, "a")])


@pytest.mark.parametrize("first_bad", range(1, 16))
def test_bisection_visits_few_builds(first_bad):
    visited = []
    assert narrow(16, lambda index: visited.append(index) or index >= first_bad) == (first_bad - 1, first_bad)
    assert len(visited) <= 4


def test_bisection_steps_over_builds_that_do_not_start():
    assert narrow(9, lambda index: None if index in (3, 4) else index >= 7) == (6, 7)
    assert narrow(9, lambda index: None if index in (3, 4) else index >= 4) == (2, 5)


def test_family_that_you_rely_on_must_be_verified_on_new():
    def side(outcome):
        checks = check("a", outcome, "architectures", family="qwen35"), check("b", promise="architectures")
        return report_from_json(report(*checks, settings={"families": ["qwen35"]}))

    assert decide(side("unsupported")).status == decide(side("unsupported"), side("unsupported")).status == 3
    assert decide(side("passed"), side("unsupported")).status == 0
