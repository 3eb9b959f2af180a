"""Over generated pairs of reports: making NEW worse, or taking evidence away, never improves the verdict."""

from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from drawn import (
    CRASH,
    DROPPED,
    GROSS,
    IDS,
    any_terms,
    reports,
    result,
    terms,
)
from pinproof.commands.runs.acceptance import entries_for
from pinproof.results.defects.expectations import ruled
from pinproof.results.findings import by_cause
from pinproof.results.records import Settings, Shard, SpeedCase
from pinproof.results.report import html, junit, markdown, terminal
from pinproof.results.report.documents import to_json
from pinproof.results.storage import report_from_json, report_to_json
from pinproof.results.verdict import Terms, decide

RANK = {0: 0, 3: 1, 1: 2}
many = settings(max_examples=400)


def changed(report, check):
    return report.but(checks=[check if each.id == check.id else each for each in report.checks])


def worse_than(check):
    crash = result(check.id, "failed", CRASH)
    options = [crash, check.but(reruns=[*check.reruns, crash])]
    if check.seen == "passed" and not check.failures:
        options += [result(check.id, outcome, said) for outcome in ("failed", "known") for said in (DROPPED, GROSS)]
        options += [result(check.id, "unsupported"), result(check.id, "error")]
    return options + ([check.but(outcome="failed")] if check.outcome == "known" else [])


def thinner_than(report, name):
    return [
        report.but(checks=[each for each in report.checks if each.id != name]),
        changed(report, result(name, "error")),
        report.but(checks=[]),
        report.but(partial=True),
        report.but(missing=["shard 2/2 is missing"]),
        report.but(shard=Shard(index=1, count=2, selected=list(IDS))),
        report.but(settings=Settings(model="other.gguf")),
    ]


@many
@given(old=reports("1"), new=reports("2"), terms=terms, index=st.integers(0, 2))
def test_worse_new_never_improves_the_verdict(old, new, terms, index):
    before = decide(new, old, terms).status
    for check in worse_than(new.checks[index]):
        assert RANK[decide(changed(new, check), old, terms).status] >= RANK[before], check


@many
@given(old=reports("1"), new=reports("2"), terms=terms, name=st.sampled_from(IDS))
def test_less_evidence_on_new_is_never_safe(old, new, terms, name):
    assert all(decide(thin, old, terms).status for thin in thinner_than(new, name))


@many
@given(old=reports("1"), new=reports("2"), terms=terms, index=st.integers(0, 2))
def test_less_evidence_on_old_never_turns_a_verdict_on_new_green(old, new, terms, index):
    """Only a check that passes on NEW needs no result from OLD."""
    without, *others = thinner_than(old, IDS[index])

    assert all(decide(new, thin, terms).status for thin in others)
    if new.checks[index].seen != "passed" or new.checks[index].failures:
        assert decide(new, without, terms).status


@many
@given(old=reports("1"), new=reports("2"), terms=terms, index=st.integers(0, 2))
def test_new_crash_is_never_safe(old, new, terms, index):
    assert decide(changed(new, result(IDS[index], "failed", CRASH)), old, terms).status == 1


MESSAGES = [
    "llama crashed with exit code 139",
    "llama gave no answer to POST /completion within 2 s",
    "the control request was not served: HTTP 500",
    "token 3 is 5, but the cold run chose 6 with a lead of nan nats",
    "its results are 99 nats apart",
]


def reworded(check, draw):
    words = draw(st.sampled_from(MESSAGES) | st.text(max_size=20))
    return check.but(summary=words, message=words, reruns=[reworded(each, draw) for each in check.reruns])


@many
@given(old=reports("1"), new=reports("2"), terms=terms, data=st.data())
def test_rewording_messages_changes_no_verdict_finding_or_acceptance(old, new, terms, data):
    def judged(old, new):
        verdict = decide(new, old, terms)
        failed = [each for each in verdict.rulings if each.check.seen == "failed"]
        return (
            verdict.status,
            [(each.standing, each.flaky) for each in verdict.rulings],
            [[each.check.id for each in group] for group in by_cause(failed)],
            entries_for(verdict, "why"),
            [ruled(each, terms.expectations.of(each, new.targets[0], "cpu")).outcome for each in new.checks],
        )

    # Through JSON, as a saved report goes.
    other = (
        report_from_json(report_to_json(side.but(checks=[reworded(each, data.draw) for each in side.checks])))
        for side in (old, new)
    )

    assert judged(*other) == judged(old, new)


@many
@given(old=reports("1"), new=reports("2"), shipped=any_terms(own=False))
def test_catalogue_accepts_nothing(old, new, shipped):
    lost = any(
        was.seen == "passed" and not was.failures and now.failures
        for was, now in zip(old.checks, new.checks, strict=True)
    )

    assert not lost or decide(new, old, shipped).status == 1


@given(report=reports("1"), terms=terms)
def test_report_against_itself_has_no_regression_and_no_fix(report, terms):
    diff = to_json(decide(report, report, terms))

    assert diff["regressed"] == diff["fixed"] == []


@settings(max_examples=40)
@given(old=st.none() | reports("1"), new=reports("2"), terms=terms, slower=st.booleans())
def test_every_format_gives_the_one_verdict(old, new, terms, slower):
    speed = [SpeedCase(name="step", slower=slower, decided=True, ratio=1, low=1, high=1)] if old else None
    verdict = decide(new, old, Terms(terms.expectations, speed=speed))
    word = {0: "SAFE" if old else "HOLDS", 1: "REGRESSED" if old else "FAILED", 3: "NOT VERIFIED"}[verdict.status]
    suite = ElementTree.fromstring(junit.junit_xml(verdict).encode()).find("testsuite")
    renderers = (terminal.verdict_text, markdown.verdict_markdown, html.verdict_html)
    text, comment, page = (each(verdict) for each in renderers)

    assert to_json(verdict)["exit_status"] == verdict.status
    assert (1 if int(suite.get("failures")) else 3 if int(suite.get("errors")) else 0) == verdict.status
    assert (
        f"{word}: " in text
        and comment.startswith(f"## pinproof: {word}")
        and f'status-{verdict.status}">{word}' in page
    )
