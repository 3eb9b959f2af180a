"""The table of docs/verdicts.md, and the ways in which saved reports could pass for more than they show."""

import json
import re
from pathlib import Path

import pytest

from pinproof.results.old_messages import pattern_of
from pinproof.system.files import write_json
from support import DROPPED_GRAMMAR, check, load, pinproof, report

DROPPED = "a grammar that does not parse was silently dropped: HTTP 200 with the unconstrained text 'abc'"
SEGFAULT = "llama crashed with exit code 139 (segmentation fault) during POST /completion; its log ends:\n  x"
ABORT = "llama crashed with exit code 134 (abort) during POST /completion; its log ends:\n  a.cpp:12: {}"
COLD = "token 3 is 5, but the cold run chose 6 with a lead of {} nats (a tie is under 0.15)"
VECTORS = "the vectors are not the golden ones: {} standard deviations apart"
OK = check("ok")


def failing(summary, name="a", outcome="failed", **more):
    return check(name, outcome, summary=summary, **more)


def diff(old, new, *flags, status):
    for name, side, pin in (("old", old, "20000"), ("new", new, "20001")):
        write_json(Path(f"{name}.json"), side if isinstance(side, dict) else report(OK, *side, pin=pin))
    return pinproof("diff", "old.json", "new.json", "--json=d.json", *flags, status=status)


@pytest.mark.parametrize(
    ("was", "now", "status"),
    [
        (failing(DROPPED, DROPPED_GRAMMAR, "known"), failing(SEGFAULT, DROPPED_GRAMMAR), 1),
        (failing(DROPPED, DROPPED_GRAMMAR), failing(DROPPED.replace("abc", "xyz"), DROPPED_GRAMMAR), 3),
        (failing(SEGFAULT, DROPPED_GRAMMAR), failing(DROPPED, DROPPED_GRAMMAR), 1),
        (failing(SEGFAULT), failing(SEGFAULT), 3),
        (failing(ABORT.format("bad cell"), outcome="known"), failing(ABORT.format("no memory")), 1),
        (failing(DROPPED, outcome="known"), failing("the status is 500, not 400"), 1),
        (failing(COLD.format(0.4), outcome="known"), failing(COLD.format(25)), 1),
        (failing(VECTORS.format(0.1), outcome="known"), failing(VECTORS.format(9.9), outcome="known"), 1),
        (failing(VECTORS.format(0.1), outcome="known"), failing(VECTORS.format(0.12)), 0),
        (failing(DROPPED, outcome="known"), check("a", "unsupported"), 1),
        (check("a", "error"), check("a"), 3),
        (check("a"), check("a", raw="failed"), 1),
        (check("a"), check("a", reruns=[check("a"), failing(DROPPED)]), 1),
        (check("a", reruns=[failing(DROPPED)]), failing(DROPPED, reruns=[check("a")]), 3),
        (check("a", reruns=[failing(DROPPED)]), failing(SEGFAULT, reruns=[check("a")]), 1),
    ],
    ids=[
        *(
            "listed_then_crash",
            "defect_that_no_neighbour_has",
            "crash_then_another_failure",
            "both_crash",
            "another_abort",
        ),
        *(
            "another_way",
            "much_larger",
            "larger_in_an_encoder",
            "as_large",
            "feature_gone",
            "old_unjudged",
            "raw_disagrees",
            "race_on_new",
        ),
        *("unlisted_race_on_both", "race_on_old_crash_on_new"),
    ],
)
def test_move_of_one_check(was, now, status):
    diff([was], [now], status=status)


def test_race_on_both_sides_is_flaky_and_no_fix():
    sometimes = [check(DROPPED_GRAMMAR), failing(DROPPED, DROPPED_GRAMMAR, "known")]
    for first, second in (sometimes, sometimes[::-1]):
        diff([first | {"reruns": [second]}], [second | {"reruns": [first]}], status=0)

        result = load("d.json")
        assert (len(result["flaky"]), result["regressed"], result["fixed"]) == (1, [], [])


def with_model(checksum, tolerance=0.05, noise=0.0):
    settings = {"model": "/m/a.gguf", "measured_tolerance": tolerance}
    return report(
        check("a", evidence={"noise": noise}), settings=settings, models=[{"name": "a.gguf", "sha256": checksum}]
    )


SHARD = report(OK, shard={"index": 1, "count": 2, "selected": ["ok", "other"]})
THIN = report(OK, asked={"promises": ["cache", "mtp"], "targets": []})


@pytest.mark.parametrize(
    ("old", "new", "flags", "reason"),
    [
        (THIN, THIN, [], "nothing of mtp"),
        (SHARD, SHARD, [], "only shard 1/2"),
        (with_model("1"), with_model("2"), [], "another model"),
        (report(OK), with_model("2"), [], "another model"),
        (report(OK), report(OK, settings={"profile": "thorough"}), [], "another profile"),
        (report(OK), report(OK), ["--only=rollback"], "no check was selected"),
        (report(OK), report(OK), ["--only=cache,rollback"], "nothing of rollback"),
        (report(OK), report(OK), ["--device=cuda"], "not made with --device cuda"),
        (report(OK), report(OK), ["--target=ik"], "nothing was verified on ik"),
        (report(OK), report(OK), ["-k", "absent"], "no check was selected"),
        (report(OK), report(OK) | {"exit_status": 3, "reasons": ["the GPU fell off"]}, [], "the GPU fell off"),
        (report(OK), report(OK, check("a", "known")), [], "did not run on OLD"),
        (with_model("1"), with_model("1", tolerance=2), [], "tolerance of 2"),
    ],
)
def test_thin_evidence_is_not_verified(old, new, flags, reason):
    assert reason in diff(old, new, *flags, status=3)


def test_saved_report_is_judged_again_with_the_old_tolerance():
    assert "over the old build's tolerance" in diff(with_model("1"), with_model("1", 2, noise=1.5), status=1)


@pytest.mark.parametrize(
    "more",
    [
        {"models": [{"name": "m", "sha256": "2"}]},
        {"targets": [{"name": "llama", "pin": "1", "runtime": "process", "build": "bin:2"}]},
    ],
)
def test_shards_of_other_builds_or_models_are_not_joined(more):
    same = {
        "models": [{"name": "m", "sha256": "1"}],
        "targets": [{"name": "llama", "pin": "1", "runtime": "process", "build": "bin:1"}],
    }
    for index, name, facts in ((1, "a", same), (2, "b", same | more)):
        write_json(
            Path(f"{index}.json"),
            report(check(name), shard={"index": index, "count": 2, "selected": ["a", "b"]}) | facts,
        )

    pinproof("merge", "1.json", "2.json", status=2)


def test_acceptance_is_shown_and_covers_no_other_symptom_or_build():
    Path("known-failures.toml").write_text("# mine\nformat = 1\n")
    old, new = [check("a"), failing(DROPPED, DROPPED_GRAMMAR)], [failing(DROPPED), failing(DROPPED, DROPPED_GRAMMAR)]
    diff(old, new, status=1)

    diff(old, new, "--accept", "we send no grammar", status=0)

    written = Path("known-failures.toml").read_text()
    assert written.startswith("# mine") and written.count("[[failure]]") == 2 and DROPPED_GRAMMAR in written
    assert "accepted: we send no grammar" in diff(
        old, new, "--markdown=d.md", "--html=d.html", "--junit=d.xml", status=0
    )
    assert all("we send no grammar" in Path(f"d.{ending}").read_text() for ending in ("json", "md", "html", "xml"))
    for other in (SEGFAULT, "the status is 500, not 400"):
        diff(old, [failing(other), new[1]], status=1)
    diff(report(OK, *old, pin="20000"), report(OK, *new, pin="20002"), status=1)
    diff(old, new, "--accept", "again", status=0)
    assert Path("known-failures.toml").read_text() == written


def test_regression_outside_what_is_relied_on_is_listed_and_does_not_block():
    Path("pins.toml").write_text('llama = "9222"\nrelies_on = ["cache"]\nfamilies = ["llama"]')
    places = [
        {"promise": "wire"},
        {"family": "qwen35"},
        {"family": "llama"},
        {"promise": "wire", "parts": ["your traces"]},
    ]
    for place, status in zip(places, (0, 0, 1, 1), strict=True):
        output = diff([check("a", **place)], [failing(DROPPED, **place)], status=status)

        assert ("Outside what you rely on (1)" in output) == (status == 0) and "silently dropped" in output
    diff([check("a", promise="wire")], [failing(DROPPED, promise="wire")], "--only=wire", status=1)
    Path("pins.toml").write_text('llama = "9222"\nrelies_on = ["cache", "mtp"]\nserver_args = "-np 2"')
    assert all(gap in diff([], [], status=3) for gap in ("nothing of mtp", "not made with your launch line"))


def test_checks_with_one_cause_are_one_finding_and_counts_count_items():
    names = [f"wire/test_grammars.py::test_broken_grammar_is_refused[llama-{index}]" for index in range(3)]
    flags = [
        {"flags": dict.fromkeys(each, "listed"), "replacements": {"--a": "--x"}}
        for each in (["--a", "--b", "--c"], ["--x"])
    ]
    old = [*map(check, names), check("flags", evidence=flags[0])]

    output = diff(old, [*(failing(DROPPED, name) for name in names), check("flags", evidence=flags[1])], status=1)

    assert "Regressions (1):" in output and "and 2 more" in output and "Flags (3):" in output
    assert "removed: --a; use --x" in output and "Added flags (1):" in output


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            COLD.format(0.5),
            "token 17 is 412, but the cold run chose 98 with a lead of over 1.8 nats (a tie is under 0.15)",
            True,
        ),
        ("the reply is 'a'", 'the reply is "it\'s"', True),
        ('HTTP 400: {"error":{"message":"bad grammar"}}', 'HTTP 400: {"error":{"message":"bad template"}}', False),
        ("the status is 500, not 400", "the status is 200, not 400", False),
        ("t.jsonl:2: the answer has changed [#00000000]", "t.jsonl:2: the answer has changed [#11111111]", False),
    ],
)
def test_symptom_ignores_the_example_and_keeps_the_kind(one, other, same):
    assert re.search(pattern_of(one), one)
    assert (pattern_of(one) == pattern_of(other)) == bool(re.search(pattern_of(one), other)) == same


def test_run_that_stops_early_leaves_no_earlier_report():
    outputs = ["--json=r.json", "--junit=r.xml", "--markdown=r.md", "--html=r.html"]
    Path("a.json").write_text(json.dumps(report(check("a"))))
    pinproof("diff", "a.json", "a.json", *outputs)
    Path("a.json").unlink()

    pinproof("check", "--llama=9222", "--device=cuda", *outputs, status=3, PATH="")

    assert not any(re.search('SAFE|a.json|"a"', path.read_text()) for path in Path().iterdir())


def test_build_with_no_router_can_be_safe_unless_a_router_was_asked_for_or_is_lost():
    has, lacks = ([check("r", outcome, promise="router")] for outcome in ("passed", "unsupported"))

    assert "router, which this build does not have" in diff(lacks, lacks, status=0)
    assert "does not have" not in diff(lacks, has, status=0)
    assert "nothing of router" in diff(lacks, lacks, "--only=cache,router", status=3)
    diff(has, lacks, status=1)
