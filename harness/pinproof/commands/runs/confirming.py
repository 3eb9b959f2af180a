"""Before anything is called a regression, it is run again on both sides."""

from collections.abc import Sequence
from dataclasses import replace

from pinproof.commands.runs.sides import NOTHING, Side, judged_by, run_sides
from pinproof.config.spec import Scope, Spec
from pinproof.results.contrast import BETWEEN_BUILDS
from pinproof.results.findings import cause_of
from pinproof.results.records import Report
from pinproof.results.verdict import Ruling, Standing, Terms, Verdict, decide
from pinproof.system.progress import say
from pinproof.system.text import plural

# Three more runs that agree leave a race that strikes half the time a chance of 1 in 256 to pass for a change.
RERUNS, RERUNS_OF_A_RACE = 3, 9


def _races(ruling: Ruling) -> bool:
    return any(0 < failures < attempts for failures, attempts in ruling.tries)


def _reruns_made(ruling: Ruling) -> int:
    return max(attempts for _, attempts in ruling.tries) - 1


def reruns_due(verdict: Verdict) -> dict[str, int]:
    """By check. One check stands for all that share its cause, unless that turns out to be a race."""
    due = {each.check.id: 1 - _reruns_made(each) for each in verdict.that(Standing.CHANGED)}
    groups: dict[object, list[Ruling]] = {}
    # A known defect that no longer shows can change no verdict, however often it is tried.
    fixed = [each for each in verdict.that(Standing.FIXED) if each.was and each.was.outcome != "known"]
    # A race may have kept OLD from serving the case that NEW fails.
    unserved = [each for each in verdict.that(Standing.FAILED) if each.attempted]
    for each in verdict.that(Standing.REGRESSED) + unserved + fixed:
        if BETWEEN_BUILDS not in each.check.evidence and each.check.seen != "unsupported":
            stands_alone = each.check.is_yours or each.standing is Standing.FIXED
            groups.setdefault(each.check.id if stands_alone else (each.relied_on, cause_of(each)), []).append(each)
    for group in groups.values():
        if any(each.standing is Standing.REGRESSED and each.entry and each.entry.is_due for each in group):
            continue  # it has been seen to fail in every run of this very build
        first = max(group, key=lambda each: (_reruns_made(each), -each.check.seconds))
        for each in group if any(map(_races, group)) else [first]:
            due[each.check.id] = (RERUNS_OF_A_RACE if _races(each) else RERUNS) - _reruns_made(each)
    return {check: count for check, count in due.items() if count > 0}


def with_reruns(report: Report, again: Report) -> Report:
    found = {check.id: [each.but(reproduction=None, reruns=[]) for each in check.attempts] for check in again.checks}
    checks = [each.but(reruns=[*each.reruns, *found[each.id]]) if each.id in found else each for each in report.checks]
    return report.but(checks=checks, partial=report.partial or again.partial)


def by_id(spec: Spec, ids: Sequence[str], old: Report) -> Spec:
    return replace(judged_by(spec, old), check_ids=tuple(ids), asked=(), scope=Scope(), spares=False)


def only(spec: Spec, ids: Sequence[str], old: Report) -> Spec:
    """For running some checks again. What the first run saved of a failure stays as it is."""
    return replace(by_id(spec, ids, old), shrink=False, saves_failures=False, workers=None)


def confirmed(sides: tuple[Side, Side], old: Report, new: Report, terms: Terms) -> tuple[Report, Report]:
    # The user's own code and models may keep state in a process, so each of their reruns gets a new one.
    yours = {check.id for check in new.checks if check.is_yours}
    for _ in range(RERUNS_OF_A_RACE + RERUNS if any(isinstance(side, Spec) for side in sides) else 0):
        if old.partial or new.partial or not (due := reruns_due(decide(new, old, terms))):
            break
        say(f"running {plural(len(due), 'check')} again on both sides")
        repeats = {check: count for check, count in due.items() if check not in yours}
        one, other = (
            replace(only(side, [*due], old), repeats=repeats) if isinstance(side, Spec) else NOTHING for side in sides
        )
        again = run_sides(one, other)
        old, new = with_reruns(old, again[0]), with_reruns(new, again[1])
    return old, new
