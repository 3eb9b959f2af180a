"""The detail of a verdict, check by check: what -v prints, and what a comment or a page folds away."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pinproof.results.contrast import BETWEEN_BUILDS
from pinproof.results.findings import by_cause, family_of
from pinproof.results.records import CheckResult, SpeedCase
from pinproof.results.report import surface
from pinproof.results.verdict import HARMS, Ruling, Standing, Verdict, is_same_failure
from pinproof.system.text import headline

_MOST_NAMED = 12
Entry = tuple[str, str]  # name, detail


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]
    items: int | None = None  # where an entry lists several

    @property
    def heading(self) -> str:
        return f"{self.title} ({len(self.entries) if self.items is None else self.items})"


def remarks(verdict: Verdict) -> list[str]:
    found = []
    if verdict.old and verdict.old.kept:
        found.append(
            f"OLD's results were kept from a run of {verdict.old.made} on the same inputs; --rerun runs it again"
        )
    if verdict.old and verdict.old.spared:
        found.append(f"{len(verdict.old.spared)} checks pass on NEW against a fixed reference, and did not run on OLD")
    if unexplored := [name for check in verdict.new.checks for name in check.evidence.get("unexplored", ())]:
        found.append(f"this build lists what no generated scenario has: {', '.join(unexplored)}")
    unlisted = [each for each in verdict.that(Standing.CARRIED) if not each.listed_on_new]
    if unlisted and verdict.old and verdict.old.title != verdict.new.title:
        found.append(f"`--accept REASON` lists the {len(unlisted)} carried over for this build, as `check` needs")
    return found


def _described(group: list[Ruling]) -> Entry:
    check, ids = group[0].check, [each.check.id for each in group]
    lines = [("now unsupported: " if check.seen == "unsupported" else "") + check.said]
    if (
        (was := group[0].was)
        and was.failures
        and group[0].standing is not Standing.CHANGED
        and not is_same_failure(was.failures[0], check)
    ):
        lines.append(f"on the old build: {headline(was.failures[0].said)}")
    if len(tries := group[0].tries) == 2 and any(0 < failures < attempts for failures, attempts in tries):
        lines.append(
            "failed in {} of {} runs on the old build, and in {} of {} on the new".format(*tries[0], *tries[1])
        )
    for listing in (each.entry.listing if each.entry else None if each.was else each.check.known for each in group):
        if listing:
            upstream = f" ({listing.upstream})" if listing.upstream else ""
            lines.append(f"{'accepted' if listing.own else 'known'}: {listing.reason}{upstream}")
            lines += [f"workaround: {listing.workaround}"] if listing.workaround else []
    lines += [f"reproduce: {check.artifacts}/reproduce.sh"] if check.artifacts else []
    lines += [f"replay: {check.replay}"] if check.replay and not check.evidence.get(BETWEEN_BUILDS) else []
    lines += [f"also: {each}" for each in ids[1:_MOST_NAMED]]
    family = f"{check.family}: " if family_of(check) else ""
    return family + ids[0] + (f" and {len(ids) - 1} more" if ids[1:] else ""), "\n".join(dict.fromkeys(lines))


def _causes(title: str, rulings: Sequence[Ruling], verdict: Verdict) -> Section:
    own = {*verdict.new.settings.families, *(model.architecture for model in verdict.new.models if model.own)}
    rulings = [one for each in rulings for one in (each, *each.others) if one.standing is each.standing]
    ordered = sorted(rulings, key=lambda each: (not each.check.parts, each.check.family not in own, each.check.family))
    return Section(title, [_described(group) for group in by_cause(ordered)])


def _fixes(rulings: Sequence[Ruling]) -> Section:
    groups = by_cause(each.flaky_attempt for each in rulings)
    return Section(
        "Fixes", [(first.check.id, "\n".join(f"also: {each.check.id}" for each in rest)) for first, *rest in groups]
    )


def launch_results(verdict: Verdict) -> dict[str, CheckResult]:
    """By side, the check that started the user's line."""
    found = next((each for each in verdict.rulings if each.check.starts_the_line), None)
    sides = {"old": found.was, "new": found.check} if found else {}
    return {side: check for side, check in sides.items() if check and check.seen in ("passed", "failed")}


def _surface_sections(verdict: Verdict) -> list[Section]:
    found, added = [], []
    titles = {
        "meaning": "What your launch line means",
        "fields": "Response fields",
        "flags": "Flags",
        "defaults": "Defaults",
    }
    for part, title in titles.items():
        changes = surface.table_changes(verdict, part)
        removed = changes.removed if part in ("fields", "flags") else []
        successors = surface.successors(verdict, removed) if part == "flags" else {}
        rest = [name for name in removed if name not in successors]
        entries = [(f"removed: {name}; use {successor}", "") for name, successor in successors.items()]
        entries += [(f"removed: {', '.join(rest)}", "")] if rest else []
        verb = "retyped" if part == "fields" else "changed"
        entries += [(f"{verb}: {name}: {old} -> {new}", "") for name, old, new in changes.changed]
        found.append(Section(title, entries, len(removed) + len(changes.changed)))
        if changes.added and part in ("fields", "flags"):
            added.append(Section(f"Added {title.lower()}", [(", ".join(changes.added), "")], len(changes.added)))
    return found + added


def _tolerances(verdict: Verdict) -> Section:
    sides = [("old", verdict.old), ("new", verdict.new)] if verdict.old else [("", verdict.new)]
    lines = [
        f"{side} {each.setup or 'your model'}: noise {each.noise:g} of at most {each.explained:g}, "
        f"which gives {each.measured:g}; judged with {each.used:g}".strip()
        for side, report in sides
        for each in report.tolerances
    ]
    return Section("Tolerances, in nats", [(line, "") for line in lines])


def sections(verdict: Verdict) -> list[Section]:
    """Empty sections are left out."""
    if verdict.old is None:
        told = Section("Remarks", [(each, "") for each in remarks(verdict)])
        return [section for section in (_tolerances(verdict), told) if section.entries]

    def regressed(kind: str) -> list[Ruling]:
        relied_on = verdict.that(Standing.REGRESSED, relied_on=True)
        return [each for each in relied_on if min(each.check.evidence.keys() & {"api", "drift"}, default="") == kind]

    launch = [
        (
            f"the {side} build {'accepts' if check.seen == 'passed' else 'REFUSES'} it",
            check.said if check.failures else "",
        )
        for side, check in launch_results(verdict).items()
    ]
    steady = [each for each in verdict.that(Standing.CARRIED) if not each.flaky]
    moved = verdict.old.title != verdict.new.title
    found = [
        Section("Your launch line", launch, 1),
        _causes("Drift in golden traces", regressed("drift"), verdict),
        _causes("Regressions", regressed(""), verdict),
        _causes("C API that no longer compiles", regressed("api"), verdict),
        _causes("Failures in what the old build could not do", verdict.that(Standing.FAILED, relied_on=True), verdict),
        _causes("Failing on both builds, and not listed", verdict.that(Standing.UNLISTED, relied_on=True), verdict),
        _causes("Could not be judged", [each.unjudged for each in verdict.that(Standing.UNJUDGED)], verdict),
        Section(
            "Speed, as new time over old with its 95% interval",
            [(speed_text(case), "") for case in verdict.speed or () if not case.unit],
        ),
        Section("Memory and other costs", [(speed_text(case), "") for case in verdict.speed or () if case.unit]),
        _causes(
            "Accepted",
            verdict.that(Standing.ACCEPTED)
            + [each for each in steady if each.entry and each.entry.listing.own and not moved],
            verdict,
        ),
        _causes("Changed, with no rule broken", verdict.that(Standing.CHANGED), verdict),
        _causes("Outside what you rely on", verdict.that(*HARMS, Standing.UNLISTED, relied_on=False), verdict),
        _causes("Flaky", [each.flaky_attempt for each in verdict.rulings if each.flaky], verdict),
        _fixes(verdict.that(Standing.FIXED)),
        Section(
            "Rounding and changes of form, which are not drift",
            [(check, "\n".join(said)) for check, said in surface.rounding(verdict).items()],
        ),
        _tolerances(verdict),
        *_surface_sections(verdict),
        Section("Newly supported", [(each.check.id, "") for each in verdict.that(Standing.GAINED)]),
        _causes("Listed failures in what the old build could not do", verdict.that(Standing.KNOWN), verdict),
        Section("Carried over", _reasons(steady) if moved else []),
        Section("Remarks", [(each, "") for each in remarks(verdict)]),
    ]
    return [section for section in found if section.entries]


def _reasons(rulings: list[Ruling]) -> list[Entry]:
    listings = (
        each.entry.listing if each.entry else each.check.known or (each.was and each.was.known) for each in rulings
    )
    counts = Counter(listing.reason if listing else "listed" for listing in listings)
    return [(f"{count} x {reason}", "") for reason, count in counts.items()]


def speed_text(case: SpeedCase) -> str:
    if case.skipped:
        return (
            f"{case.name}: {'BROKEN' if case.broken else 'not measured' if case.unit else 'not timed'}: {case.skipped}"
        )
    accepted = f", accepted: {case.accepted}" if case.accepted else ""
    if case.unit:
        return f"{case.name}: {case.old:g} -> {case.new:g} {case.unit}{' WORSE' * case.slower}{accepted}"
    verdict = " SLOWER" if case.slower else "" if case.decided else ", too noisy to tell"
    return f"{case.name}: {case.ratio:.2f} ({case.low:.2f} to {case.high:.2f}){verdict}{accepted}"
