"""What every format says of a verdict, in order: first what breaks for this user."""

import re
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass

from pinproof.builds.devices import LAVAPIPE
from pinproof.errors import FAILED, HOLDS, UNVERIFIED
from pinproof.results import old_messages
from pinproof.results.contrast import BETWEEN_BUILDS
from pinproof.results.generated import CAUSE
from pinproof.results.records import OUTCOMES, CheckResult, Report, SpeedCase
from pinproof.results.report import surface
from pinproof.results.verdict import HARMS, Finding, Standing, Verdict, is_same_failure
from pinproof.system.text import headline, plural

CHECK_WORDS = {HOLDS: "HOLDS", FAILED: "FAILED", UNVERIFIED: "NOT VERIFIED"}
_DIFF_WORDS = {HOLDS: "SAFE", FAILED: "REGRESSED", UNVERIFIED: "NOT VERIFIED"}
_MOST_NAMED = 12
Entry = tuple[str, str]  # name, detail


@dataclass(frozen=True)
class Section:
    title: str
    entries: list[Entry]
    items: int | None = None  # where an entry lists several
    folded: bool = False  # additions, and what has not changed

    @property
    def heading(self) -> str:
        return f"{self.title} ({len(self.entries) if self.items is None else self.items})"


def tally(checks: Sequence[CheckResult]) -> str:
    counts = Counter[str](check.outcome for check in checks)
    names = {"failed": "FAILED", "error": "ERROR"}
    return ", ".join(f"{counts[each]} {names.get(each, each)}" for each in OUTCOMES if counts[each]) or "-"


def verdict_line(verdict: Verdict) -> str:
    new, old = verdict.new, verdict.old
    outside = len(verdict.that(*HARMS, Standing.UNLISTED, relied_on=False))
    aside = [f"{outside} outside what you rely on"] if outside else []
    if old is None:
        partial = " (partial)" if new.partial else ""
        return f"{CHECK_WORDS[verdict.status]}{partial}: {new.title}: {', '.join([tally(new.checks), *aside])}"
    speed = verdict.speed or ()
    counts = {
        "regression": len(verdict.that(Standing.REGRESSED, relied_on=True)),
        "new failure": len(verdict.that(Standing.FAILED, relied_on=True)),
        "slowdown": sum(case.slower and case.blocks and not case.unit for case in speed),
        "higher cost": sum(case.slower and case.blocks and bool(case.unit) for case in speed),
        "broken workload": sum(case.broken for case in speed),
    }
    harms = [plural(count, noun) for noun, count in counts.items() if count]
    harms += ["your launch line is refused"] if verdict.that(Standing.REFUSED) else []
    accepted = [*verdict.that(Standing.ACCEPTED), *(case for case in speed if case.accepted)]
    others: dict[str, Sized] = {
        "changed": verdict.that(Standing.CHANGED),
        "accepted": accepted,
        "carried over": verdict.that(Standing.CARRIED),
    }
    news = [*(harms or ["no regression"]), *aside, *(f"{len(found)} {word}" for word, found in others.items() if found)]
    news += [plural(len(fixed), "fix", "fixes")] if (fixed := verdict.that(Standing.FIXED)) else []
    measured = sum(not case.skipped for case in speed)
    checks = plural(measured, "measurement") if speed and not new.checks else plural(len(new.checks), "check")
    return f"{_DIFF_WORDS[verdict.status]}: {old.title} -> {new.title}: {', '.join(news)} ({checks})"


def _other_cpu_features(old: Report, new: Report) -> list[str]:
    before = {target.name: set(target.cpu_features) for target in old.targets}
    pairs = ((target.name, before.get(target.name), set(target.cpu_features)) for target in new.targets)
    return [
        f"warning: the builds of {name} differ in CPU features, which moves speed and rounding: "
        + ", ".join(f"{each} on {'NEW' if each in now else 'OLD'} only" for each in sorted(was ^ now))
        for name, was, now in pairs
        if was and now and was != now
    ]


def notes(verdict: Verdict) -> list[str]:
    """The lines under the verdict."""
    settings, found = verdict.new.settings, [*verdict.reasons, *(f"warning: {each}" for each in verdict.new.warnings)]
    found += [f"not covered: {each}" for each in verdict.not_covered]
    if (settings.model or "").startswith("twin:"):
        found.append("the model is a twin: it verifies your model's code paths, not its quality")
    if settings.device == LAVAPIPE.name:
        found.append("the device is lavapipe, which the CPU emulates: it verifies the Vulkan back end, not a GPU")
    found += _other_cpu_features(verdict.old, verdict.new) if verdict.old else []
    if verdict.old and verdict.old.kept:
        found.append(
            f"OLD's results were kept from a run of {verdict.old.made} on the same inputs; --rerun runs it again"
        )
    if verdict.old and 2 * (idle := len(verdict.that(Standing.UNSUPPORTED))) > len(verdict.findings):
        found.append(f"warning: {idle} of these checks are unsupported on both builds")
    if unexplored := [name for check in verdict.new.checks for name in check.evidence.get("unexplored", ())]:
        found.append(f"this build lists what no generated scenario has: {', '.join(unexplored)}")
    found += settings.sources
    if settings.replaced:
        found.append(f"replaced in your launch line: {', '.join(settings.replaced)}")
    unlisted = [each for each in verdict.that(Standing.CARRIED) if not each.listed_on_new]
    if unlisted and verdict.old and verdict.old.title != verdict.new.title:
        found.append(f"`--accept REASON` lists the {len(unlisted)} carried over for this build, as `check` needs")
    return found


def _family_of(check: CheckResult) -> str:
    """Elsewhere a family is only what the check happened to run on."""
    return check.family if check.promise == "architectures" else ""


def _cause(finding: Finding) -> object:
    check, listing = finding.check, finding.entry.listing if finding.entry else finding.check.known
    if listing and listing.name:
        return listing.name
    if cause := check.evidence.get(CAUSE):
        return cause
    if check.seen == "error" or check.fault.code == old_messages.UNKNOWN:
        return old_messages.pattern_of(check.said)
    # A code that is source text, or that says only "unsupported", means something in its own check alone.
    is_named = check.seen == "failed" and bool(re.match(r"[a-z0-9-]+(:|$)", check.fault.code))
    return _family_of(check), check.fault.kind, check.fault.code, is_named or check.id.partition("[")[0]


def ranked_findings(verdict: Verdict) -> list[dict[str, object]]:
    """One for each cause, worst first."""
    standings = (*reversed(HARMS), Standing.UNLISTED, Standing.CHANGED)
    found: list[dict[str, object]] = []
    for standing, group in ((each, group) for each in standings for group in by_cause(verdict.that(each))):
        check, listing = group[0].check, group[0].entry and group[0].entry.listing
        name, title = (
            (listing.name, listing.reason) if listing and listing.name else (check.fault.code, headline(check.said))
        )
        ids = [each.check.id for each in group]
        found.append({"name": name, "title": title, "kind": standing.name.lower(), "checks": ids})
    return found


def by_cause(findings: Sequence[Finding]) -> list[list[Finding]]:
    """One dropped grammar is one finding, however many checks meet it."""
    groups: dict[object, list[Finding]] = {}
    for each in findings:
        groups.setdefault(_cause(each), []).append(each)
    return list(groups.values())


def _described(group: list[Finding]) -> Entry:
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
    family = f"{check.family}: " if _family_of(check) else ""
    return family + ids[0] + (f" and {len(ids) - 1} more" if ids[1:] else ""), "\n".join(dict.fromkeys(lines))


def _causes(title: str, findings: Sequence[Finding], verdict: Verdict, folded: bool = False) -> Section:
    own = {*verdict.new.settings.families, *(model.architecture for model in verdict.new.models if model.own)}
    ordered = sorted(findings, key=lambda each: (not each.check.parts, each.check.family not in own, each.check.family))
    return Section(title, [_described(group) for group in by_cause(ordered)], folded=folded)


def _listing(title: str, findings: Sequence[Finding], folded: bool = False) -> Section:
    return Section(title, [(each.check.id, "") for each in findings], folded=folded)


def launch_results(verdict: Verdict) -> dict[str, CheckResult]:
    """By side, the check that started the user's line."""
    found = next((each for each in verdict.findings if each.check.starts_the_line), None)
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
            added.append(Section(f"Added {title.lower()}", [(", ".join(changes.added), "")], len(changes.added), True))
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
        return [section for section in [_tolerances(verdict)] if section.entries]

    def regressed(kind: str) -> list[Finding]:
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
        _causes("Flaky", [each.flaky_attempt for each in verdict.findings if each.flaky], verdict),
        _listing("Fixes", verdict.that(Standing.FIXED)),
        Section(
            "Rounding and changes of form, which are not drift",
            [(check, "\n".join(said)) for check, said in surface.rounding(verdict).items()],
        ),
        _tolerances(verdict),
        *_surface_sections(verdict),
        _listing("Newly supported", verdict.that(Standing.GAINED), folded=True),
        _causes(
            "Listed failures in what the old build could not do", verdict.that(Standing.KNOWN), verdict, folded=True
        ),
        Section("Carried over", _reasons(steady) if moved else [], len(steady), folded=True),
    ]
    return [section for section in found if section.entries]


def _reasons(findings: list[Finding]) -> list[Entry]:
    listings = (
        each.entry.listing if each.entry else each.check.known or (each.was and each.was.known) for each in findings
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


def blockers(verdict: Verdict) -> list[str]:
    """A line for each cause that keeps a verdict from being green."""
    lines = []
    for first, *rest in by_cause(verdict.that(*HARMS, Standing.UNLISTED, relied_on=True)):
        said = " ".join(first.check.said.split()) if first.check.starts_the_line else headline(first.check.said)
        cause = first.entry.listing.reason if first.entry else said
        lines.append(f"{cause} ({first.check.id}{f' and {len(rest)} more' if rest else ''})")
    lines += [speed_text(case) for case in verdict.speed or () if case.blocks]
    return [*lines, *verdict.reasons]
