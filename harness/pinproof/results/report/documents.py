"""Verdicts as JSON, and back."""

from collections.abc import Sequence

from pinproof.results.records import Json, header
from pinproof.results.report import surface
from pinproof.results.report.sections import launch_results, ranked_findings, verdict_line
from pinproof.results.storage import report_to_json
from pinproof.results.verdict import HARMS, Finding, Standing, Verdict


def _checks(findings: Sequence[Finding]) -> list[Json]:
    return [each.check.to_json() for each in findings]


def to_json(verdict: Verdict) -> Json:
    if verdict.old is None:
        return report_to_json(verdict.new)
    accepted = verdict.that(Standing.ACCEPTED)
    launch = {
        side: {"accepted": check.seen == "passed", "message": check.said}
        for side, check in launch_results(verdict).items()
    }
    return header("diff") | {
        "verdict": verdict_line(verdict),
        "exit_status": verdict.status,
        "reasons": list(verdict.reasons),
        "not_covered": list(verdict.not_covered),
        "regressed": _checks(verdict.that(Standing.REGRESSED, relied_on=True)),
        "changed": _checks(verdict.that(Standing.CHANGED)),
        "findings": ranked_findings(verdict),
        "outside": _checks(verdict.that(*HARMS, Standing.UNLISTED, relied_on=False)),
        "accepted": [each.check.to_json() | {"reason": each.entry and each.entry.listing.reason} for each in accepted],
        "flaky": _checks([each for each in verdict.findings if each.flaky]),
        "fixed": _checks(verdict.that(Standing.FIXED)),
        "gained": _checks(verdict.that(Standing.GAINED)),
        "new_failures": _checks(verdict.that(Standing.FAILED, Standing.KNOWN)),
        "failing_on_both": [each.check.id for each in verdict.that(Standing.CARRIED, Standing.UNLISTED)],
        "unlisted": [each.check.id for each in verdict.that(Standing.UNLISTED)],
        "unjudged": _checks([each.unjudged for each in verdict.that(Standing.UNJUDGED)]),
        "rounding": [{"id": check, "notes": notes} for check, notes in surface.rounding(verdict).items()],
        **{part: surface.table_changes(verdict, part).to_json() for part in surface.PARTS},
        "server_args": launch or None,
        "speed": None if verdict.speed is None else [case.to_json() for case in verdict.speed],
        "old": report_to_json(verdict.old),
        "new": report_to_json(verdict.new),
    }
