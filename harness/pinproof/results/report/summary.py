"""The part of a verdict that is read in a minute. The terminal, the comment and the page all show this first."""

import re
from dataclasses import dataclass

from pinproof.builds.devices import LAVAPIPE
from pinproof.config.spec import YOUR_LINE
from pinproof.errors import FAILED, HOLDS, UNVERIFIED
from pinproof.results.findings import NEWS, Finding, by_cause, findings_of, gist
from pinproof.results.records import OUTCOMES, CheckResult, Report
from pinproof.results.verdict import Ruling, Standing, Verdict
from pinproof.system.text import headline, plural

CHECK_WORDS = {HOLDS: "HOLDS", FAILED: "FAILED", UNVERIFIED: "NOT VERIFIED"}
_DIFF_WORDS = {HOLDS: "SAFE", FAILED: "REGRESSED", UNVERIFIED: "NOT VERIFIED"}
_MOST_ERRORS, _LINES_OF_AN_ERROR = 3, 4


@dataclass(frozen=True)
class Summary:
    headline: str
    findings: list[Finding]  # that block
    unverified: list[str]  # why less was verified than was asked, if that is the verdict
    rest: str  # counts of all that does not block
    notes: dict[str, list[str]]  # by their label
    next_step: str


def tally(checks: list[CheckResult]) -> str:
    names = {"failed": "FAILED", "error": "ERROR"}
    counts = {each: sum(check.outcome == each for check in checks) for each in OUTCOMES}
    return ", ".join(f"{count} {names.get(each, each)}" for each, count in counts.items() if count) or "-"


def verdict_line(verdict: Verdict) -> str:
    new, old, count = verdict.new, verdict.old, sum(each.blocks for each in findings_of(verdict))
    found = f"{plural(count, 'finding')} {'affects' if count == 1 else 'affect'} you"
    if old is None:
        word = CHECK_WORDS[verdict.status] + " (partial)" * new.partial
        return f"{word}: {new.title}: " + (f"{found} ({tally(new.checks)})" if count else tally(new.checks))
    measured = sum(not case.skipped for case in verdict.speed or ())
    size = plural(measured, "measurement") if measured and not new.checks else plural(len(new.checks), "check")
    return f"{_DIFF_WORDS[verdict.status]}: {old.title} -> {new.title}: {found if count else 'no regression'} ({size})"


def summary_of(verdict: Verdict) -> Summary:
    findings = findings_of(verdict)
    blocking = [each for each in findings if each.blocks]
    unverified = _unverified(verdict)
    notes = {
        "Not verified": [gist(each) for each in unverified if verdict.status == FAILED],
        "Accepted": _accepted(verdict),
        "Found": verdict.new.settings.sources,
        "Warning": _warnings(verdict),
        "Not covered": [*verdict.not_covered, *_limits(verdict.new)],
    }
    return Summary(
        headline=verdict_line(verdict),
        findings=blocking,
        unverified=unverified if verdict.status != FAILED else [],
        rest=_rest(verdict, findings),
        notes={label: lines for label, lines in notes.items() if lines},
        next_step=_next_step(verdict, blocking),
    )


def _unverified(verdict: Verdict) -> list[str]:
    errors = [each.unjudged for each in verdict.that(Standing.UNJUDGED) if each.unjudged.check.outcome == "error"]
    reasons = list(verdict.reasons)
    if verdict.that(Standing.REFUSED):  # its finding has the cause
        errors = [each for each in errors if not each.check.is_yours]
        reasons = [each for each in reasons if YOUR_LINE not in each]
    said = dict.fromkeys(group[0].check.said for group in by_cause(errors))
    fresh = [text for text in said if text not in reasons][:_MOST_ERRORS]
    return [*reasons, *map(_shortened, fresh)]


def _shortened(text: str) -> str:
    lines = text.strip().splitlines()
    return "\n".join(lines[:_LINES_OF_AN_ERROR]) if gist(text) == headline(text) else gist(text)


def _accepted(verdict: Verdict) -> list[str]:
    """The user's reasons, each once."""
    rulings = (each for ruling in verdict.rulings for each in (ruling, *ruling.others))
    listings = (each.entry.listing if each.entry else each.check.known for each in rulings if _is_excused(each))
    reasons = [each.reason for each in listings if each and each.own]
    return list(dict.fromkeys([*reasons, *(case.accepted for case in verdict.speed or () if case.accepted)]))


def _is_excused(ruling: Ruling) -> bool:
    return ruling.standing in (Standing.ACCEPTED, Standing.KNOWN, Standing.CARRIED)


def _rest(verdict: Verdict, findings: list[Finding]) -> str:
    others = sum(each.standing in NEWS and not each.affects_you for each in findings)
    changes = sum(each.standing is Standing.CHANGED for each in findings)
    fixes = len(by_cause(each.flaky_attempt for each in verdict.that(Standing.FIXED)))
    known = len(by_cause(verdict.that(Standing.CARRIED, Standing.KNOWN)))
    counts = {
        f"{plural(others, 'finding')} in models, templates or features that you do not use": others,
        f"{plural(changes, 'change')} with no rule broken": changes,
        plural(fixes, "fix", "fixes"): fixes,
        plural(known, "known defect") + (" carried over" if verdict.old else ""): known,
    }
    return ", ".join(text for text, count in counts.items() if count)


def _warnings(verdict: Verdict) -> list[str]:
    found = [*verdict.new.warnings, *(_other_cpu_features(verdict.old, verdict.new) if verdict.old else ())]
    if verdict.old and 2 * (idle := len(verdict.that(Standing.UNSUPPORTED))) > len(verdict.rulings):
        found.append(f"{idle} of these checks are unsupported on both builds")
    return found


def _other_cpu_features(old: Report, new: Report) -> list[str]:
    before = {target.name: set(target.cpu_features) for target in old.targets}
    pairs = ((target.name, before.get(target.name), set(target.cpu_features)) for target in new.targets)
    return [
        f"the builds of {name} differ in CPU features, which moves speed and rounding: "
        + ", ".join(f"{each} on {'NEW' if each in now else 'OLD'} only" for each in sorted(was ^ now))
        for name, was, now in pairs
        if was and now and was != now
    ]


def _limits(report: Report) -> list[str]:
    settings, found = report.settings, []
    if (settings.model or "").startswith("twin:"):
        found.append("your model's quality: the model is a twin, which verifies its code paths")
    if settings.device == LAVAPIPE.name:
        found.append("a real GPU: the device is lavapipe, which the CPU emulates")
    if settings.replaced:
        found.append(f"what was replaced in your launch line: {', '.join(settings.replaced)}")
    return found


def _next_step(verdict: Verdict, blocking: list[Finding]) -> str:
    if any(each.standing is Standing.REFUSED for each in blocking):
        return "Next: mend your launch line, and run this again."
    if any(each.can_be_accepted for each in blocking):
        return 'To go ahead anyway: pinproof accept NAME --reason "..."'
    if verdict.status != HOLDS:
        return "Next: remove the cause above, and run this again."
    return "Next: you can move to the new build." if verdict.old and verdict.old.title != verdict.new.title else ""


def upstream_links(text: str) -> list[tuple[str, str]]:
    """The name and the address of each issue. GitHub tells nobody upstream of a link through this host."""
    links, repository = [], ""
    for named, number in re.findall(r"([\w.-]+/[\w.-]+)?#(\d+)", text):
        if repository := named or repository:
            links.append((f"{named}#{number}", f"https://redirect.github.com/{repository}/issues/{number}"))
    return links
