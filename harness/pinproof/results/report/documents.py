"""Verdicts as JSON, and back."""

from collections.abc import Sequence

from pinproof.errors import BadInput
from pinproof.results.defects.expectations import Expectations, ruled_again
from pinproof.results.findings import findings_of
from pinproof.results.records import Json, SpeedCase, header
from pinproof.results.report import surface
from pinproof.results.report.sections import launch_results
from pinproof.results.report.summary import verdict_line
from pinproof.results.storage import report_from_json, report_to_json
from pinproof.results.verdict import HARMS, Ruling, Standing, Terms, Verdict, decide


def _checks(rulings: Sequence[Ruling]) -> list[Json]:
    return [each.check.to_json() for each in rulings]


def _findings(verdict: Verdict) -> list[Json]:
    return [
        {"name": each.name, "title": each.sentence, "kind": each.kind, "checks": each.ids}
        | {"standing": each.standing.name.lower(), "blocks": each.blocks, "affects": each.whom}
        | {"link": each.link, "workaround": each.workaround, "reproduce": verdict.scripts.get(each.name, "")}
        for each in findings_of(verdict)
    ]


def verdict_from(document: Json, expectations: Expectations) -> Verdict:
    """The verdict of a saved check or diff, under the user's list as it is now."""
    if document["kind"] == "check":
        return decide(ruled_again(report_from_json(document), expectations), terms=Terms(expectations))
    if not {"old", "new"} <= document.keys():
        raise BadInput("that report has no finding: its branch gave nothing to compare")
    told, speed = document.get("terms", {}), document.get("speed")
    cases = speed and [SpeedCase.model_validate(case).but(accepted="") for case in speed]
    terms = Terms(expectations, told.get("added", ()), (), cases, bool(told.get("other_model")))
    new, old = (ruled_again(report_from_json(document[side]), expectations) for side in ("new", "old"))
    return decide(new, old, terms)


def to_json(verdict: Verdict) -> Json:
    if verdict.old is None:
        return report_to_json(verdict.new)
    accepted, terms = verdict.that(Standing.ACCEPTED), verdict.terms or Terms()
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
        "findings": _findings(verdict),
        "outside": _checks(verdict.that(*HARMS, Standing.UNLISTED, relied_on=False)),
        "accepted": [each.check.to_json() | {"reason": each.entry and each.entry.listing.reason} for each in accepted],
        "flaky": _checks([each for each in verdict.rulings if each.flaky]),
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
        "terms": {"added": list(terms.added), "other_model": terms.other_model},
        "old": report_to_json(verdict.old),
        # Whoever takes this part out of the report must still see what the command could not do.
        "new": report_to_json(verdict.new.but(missing=[*verdict.new.missing, *terms.gaps])),
    }
