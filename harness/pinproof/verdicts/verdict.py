"""The verdict. `check`, `diff`, `merge`, `bisect`, `bump` and every report format take theirs from `decide`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from pinproof.errors import FAILED, HOLDS, UNVERIFIED
from pinproof.known import KnownFailure
from pinproof.spec.model import YOUR_MODEL, Scope
from pinproof.symptoms import Fault, fault_of, nats_of, pattern_of
from pinproof.verdicts.contrast import BETWEEN_BUILDS, against
from pinproof.verdicts.gaps import families_not_verified, gaps_between, gaps_in
from pinproof.verdicts.records import CheckResult, Report, SpeedCase


class Standing(Enum):
    """What a check means for the verdict, mildest first."""

    HOLDS = auto()
    FIXED = auto()
    GAINED = auto()
    UNSUPPORTED = auto()
    KNOWN = auto()  # listed for this build, with no old result that was better
    CARRIED = auto()  # it fails on both builds, and is listed
    ACCEPTED = auto()
    UNLISTED = auto()  # it fails on both builds, and is not
    UNJUDGED = auto()
    FAILED = auto()  # with no old result to compare with
    REGRESSED = auto()
    REFUSED = auto()  # the user's launch line does not start, which no list can excuse


HARMS = (Standing.FAILED, Standing.REGRESSED, Standing.REFUSED)


@dataclass(frozen=True)
class Finding:
    standing: Standing
    check: CheckResult  # on NEW; of several attempts, the one that decided
    was: CheckResult | None = None
    entry: KnownFailure | None = None  # that accepts, lists or at least explains it
    flaky: bool = False
    relied_on: bool = True
    tries: tuple[tuple[int, int], ...] = ()  # failures and attempts, on OLD and on NEW

    @property
    def flaky_attempt(self) -> "Finding":
        """With a run that failed as its check, from whichever side has one."""
        return self if self.check.seen == "failed" or not self.was else replace(self, check=self.was.failures[0])

    @property
    def unjudged(self) -> "Finding":
        """With the result that could not be judged as its check."""
        return replace(self, check=self.was) if self.was and self.was.seen == "error" != self.check.seen else self

    def listed_on_new(self, new: Report) -> bool:
        """Whether `check` on NEW would take this failure as known."""
        builds, entry = new.builds_of(self.check.target), self.entry
        covered = entry and any(entry.covers(self.check.id, build, new.settings.device) for build in builds)
        return bool(covered) or self.check.outcome == "known"

    @property
    def status(self) -> int:
        if self.standing is Standing.UNJUDGED or (self.standing is Standing.UNLISTED and self.relied_on):
            return UNVERIFIED
        return FAILED if self.standing in HARMS and self.relied_on else HOLDS


@dataclass(frozen=True)
class Terms:
    """What a diff is judged by, beside its two reports."""

    known: Sequence[KnownFailure] = ()
    added: Sequence[str] = ()  # targets that have a pin on NEW only, and are judged as `check` would
    gaps: Sequence[str] = ()  # what the command was asked for, and could not do
    speed: Sequence[SpeedCase] | None = None


@dataclass(frozen=True)
class Verdict:
    status: int
    new: Report
    old: Report | None
    findings: tuple[Finding, ...]
    reasons: tuple[str, ...]  # why less was verified than was asked
    speed: Sequence[SpeedCase] | None = None

    def that(self, *standings: Standing, relied_on: bool | None = None) -> list[Finding]:
        return [each for each in self.findings if each.standing in standings and relied_on in (None, each.relied_on)]


def decide(new: Report, old: Report | None = None, terms: Terms | None = None) -> Verdict:
    """The verdict on one run, or with `old` on the move from that one to this. A pure function of its arguments."""
    terms = terms or Terms()
    before = {check.id: check for check in old.checks} if old else {}
    scope = Scope(tuple(new.settings.relies_on), tuple(new.settings.families))
    findings = []
    for check in new.checks:
        was = before.get(check.id)
        if old is None or (was is None and check.target in terms.added):
            found = Finding(_alone(check), check)
        else:
            found = _Move(new, terms.known).judge(was, against(was, check, old, new) if was else check)
        refused = check.starts_the_line and bool(check.failures)
        standing = Standing.REFUSED if refused else found.standing
        tries = tuple((len(side.failures), len(side.attempts)) for side in (was, check) if side)
        findings.append(replace(found, standing=standing, was=was, relied_on=_is_relied_on(check, scope), tries=tries))

    speed = [_under_acceptance(case, new, terms.known) for case in terms.speed or ()]
    only_timed = bool(speed) and not new.checks and not before and not new.partial
    has_old = old and (old.targets or not terms.added)
    reasons = [*terms.gaps, *(() if only_timed else gaps_between(old, new) if old and has_old else gaps_in(new))]
    if old:
        reasons += _gaps_in_findings(findings, terms, only_timed)
    reasons += families_not_verified(new)
    if findings and not new.shard and not any(each.relied_on for each in findings):
        reasons.append("nothing that you rely on was checked")
    reasons += _gaps_in_gate(speed) if terms.speed is not None else []
    statuses = {each.status for each in findings} | {FAILED for case in speed if case.blocks}
    status = FAILED if FAILED in statuses else UNVERIFIED if reasons or UNVERIFIED in statuses else HOLDS
    return Verdict(status, new, old, tuple(findings), tuple(dict.fromkeys(reasons)), terms.speed and speed)


def _gaps_in_gate(cases: Sequence[SpeedCase]) -> list[str]:
    gaps = [f"{case.name} could not be timed: {case.skipped}" for case in cases if case.unverified]
    if all(case.skipped and not case.broken for case in cases):
        gaps.append("the speed gate had no workload that runs on both sides")
    timed = [case for case in cases if not (case.skipped or case.unit)]
    if timed and not any(case.decided or case.slower for case in timed):
        gaps.append("every workload was too noisy to tell; use a quieter machine, or --profile thorough")
    return gaps


def _under_acceptance(case: SpeedCase, new: Report, known: Sequence[KnownFailure]) -> SpeedCase:
    """Only the user's own entry accepts a slowdown, and only up to the ratio that it gives."""
    builds, device = new.builds_of(case.name.partition(" ")[0]), new.settings.device
    for entry in known if case.slower and case.ratio else ():
        is_within = entry.own and entry.max_ratio and (case.ratio or 0) <= entry.max_ratio
        if is_within and any(entry.covers(case.id, build, device) for build in builds):
            return case.but(accepted=entry.reason)
    return case


def worst(verdicts: Sequence[Verdict]) -> int:
    statuses = {verdict.status for verdict in verdicts}
    return FAILED if FAILED in statuses else max(statuses)


def _gaps_in_findings(findings: list[Finding], terms: Terms, only_timed: bool) -> list[str]:
    gaps = []
    compared = any(
        each.was and each.was.seen in ("passed", "failed") and each.check.seen != "error" for each in findings
    )
    if not (compared or only_timed or terms.added):
        gaps.append("no check reached a verdict on both sides")
    if count := sum(each.standing is Standing.UNLISTED and each.relied_on for each in findings):
        gaps.append(f"{count} of the checks fail on both builds and are not listed; review them, and use --accept")
    if alone := [each.check.id for each in findings if each.standing is Standing.UNJUDGED and not each.was]:
        gaps.append(f"{len(alone)} of the checks do not pass on NEW and did not run on OLD, such as {alone[0]}")
    return gaps + [
        each.check.said for each in findings if each.check.evidence.get(BETWEEN_BUILDS) and each.check.seen == "error"
    ]


def _alone(check: CheckResult) -> Standing:
    if check.seen == "failed":
        return Standing.KNOWN if check.outcome == "known" else Standing.FAILED
    return {"passed": Standing.HOLDS, "unsupported": Standing.UNSUPPORTED}.get(check.seen, Standing.UNJUDGED)


def _is_relied_on(check: CheckResult, scope: Scope) -> bool:
    """A user's own line, traffic, checks and templates always are."""
    if set(check.parts) - {YOUR_MODEL} or check.starts_the_line:
        return True
    in_folder = not scope.folders or check.promise in scope.folders
    return in_folder and (not scope.families or check.family in ("", *scope.families))


def _is_worse(now: CheckResult, was: CheckResult) -> bool:
    if fault_of(now.said) is not Fault.WRONG:
        return fault_of(was.said) is Fault.WRONG
    sizes = nats_of(was.said), nats_of(now.said)
    return sizes[0] is not None and sizes[1] is not None and sizes[1] > 2 * sizes[0] + 1


@dataclass(frozen=True)
class _Move:
    """The table of docs/pin-bumps.md, for one check."""

    new: Report
    known: Sequence[KnownFailure]

    def judge(self, was: CheckResult | None, now: CheckResult) -> Finding:
        if failures := now.failures:
            found = max((self._failure(was, each) for each in failures), key=lambda each: each.standing.value)
            steady = len(failures) == len(now.attempts) and was and len(was.failures) == len(was.attempts)
            flaky = not steady and found.standing in (Standing.CARRIED, Standing.UNLISTED)
            return Finding(found.standing, found.check.but(reruns=now.reruns), was, found.entry, flaky)
        if now.seen == "error" or (was.seen == "error" if was else now.seen != "passed"):
            return Finding(Standing.UNJUDGED, now)
        if was and now.seen == "unsupported":
            return Finding(Standing.UNSUPPORTED, now) if was.seen == "unsupported" else self._regression(now)
        if was and was.seen == "unsupported":
            return Finding(Standing.GAINED, now)
        if was and len(was.failures) == len(was.attempts):
            return Finding(Standing.FIXED, now)
        return Finding(Standing.HOLDS, now, flaky=bool(was and was.failures))

    def _failure(self, was: CheckResult | None, now: CheckResult) -> Finding:
        listed = next(iter(self._listing(now)), None)
        is_listed = bool(listed) or now.outcome == "known"
        if was is None or was.seen == "error":
            return Finding(Standing.UNJUDGED if is_listed else Standing.FAILED, now, entry=listed)
        if was.seen == "unsupported":
            standing = Standing.ACCEPTED if listed and listed.own else Standing.KNOWN if is_listed else Standing.FAILED
            return Finding(standing, now, entry=listed or self._explanation(now))
        no_better = [each for each in was.failures if not _is_worse(now, each)]
        same = [each for each in no_better if pattern_of(each.said) == pattern_of(now.said)]
        entry = listed or self._explanation(now)
        if same:
            is_listed = is_listed or bool(entry) or any(each.outcome == "known" for each in same)
            return Finding(Standing.CARRIED if is_listed else Standing.UNLISTED, now, entry=entry)
        # A race on OLD says nothing for another fault on NEW, unless one entry has both.
        always_failed = len(was.failures) == len(was.attempts)
        if (
            no_better
            and (is_listed or entry)
            and (always_failed or (entry and any(entry.excuses(each.said) for each in no_better)))
        ):
            return Finding(Standing.CARRIED, now, entry=entry)
        return self._regression(now)

    def _regression(self, now: CheckResult) -> Finding:
        accepting = next((entry for entry in self._listing(now) if entry.own and entry.names_a_symptom), None)
        standing = Standing.ACCEPTED if accepting else Standing.REGRESSED
        return Finding(standing, now, entry=accepting or self._explanation(now))

    def _listing(self, check: CheckResult) -> list[KnownFailure]:
        builds, device = self.new.builds_of(check.target), self.new.settings.device
        covering = (entry for entry in self.known if any(entry.covers(check.id, build, device) for build in builds))
        return [entry for entry in covering if entry.excuses(check.said)]

    def _explanation(self, check: CheckResult) -> KnownFailure | None:
        """A shipped entry with this check and symptom, whatever its builds: most users run newer ones."""
        shipped = (
            entry for entry in self.known if not entry.own and entry.is_about(check.id, self.new.settings.device)
        )
        return next((entry for entry in shipped if entry.excuses(check.said)), None)
