"""Verdicts as JSON, and back."""

from collections.abc import Sequence

from pinproof.known import all_known_failures
from pinproof.report import surface
from pinproof.report.sections import launch_results, verdict_line
from pinproof.verdicts.records import Json, SpeedCase, header
from pinproof.verdicts.storage import report_from_json, report_to_json
from pinproof.verdicts.verdict import HARMS, Finding, Standing, Terms, Verdict, decide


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
        "regressed": _checks(verdict.that(Standing.REGRESSED, relied_on=True)),
        "outside": _checks(verdict.that(*HARMS, Standing.UNLISTED, relied_on=False)),
        "accepted": [each.check.to_json() | {"reason": each.entry and each.entry.reason} for each in accepted],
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


def as_verdict(given: Verdict | Json) -> Verdict:
    """Every format also takes a JSON report, which is judged again with the shipped list of known failures."""
    if isinstance(given, Verdict):
        return given
    if "old" not in given:
        return decide(report_from_json(given))
    speed = given.get("speed") and [SpeedCase.model_validate(case) for case in given["speed"]]
    terms = Terms(all_known_failures(None), gaps=given.get("reasons", ()), speed=speed)
    return decide(report_from_json(given["new"]), report_from_json(given["old"]), terms)
