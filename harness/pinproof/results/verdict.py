"""The verdict. `check`, `diff`, `merge`, `bisect`, `bump` and every report format take theirs from `decide`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from pinproof.config.spec import YOUR_CLIENT
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, Failure
from pinproof.oracles.cases import CASES, GENERATED
from pinproof.results import old_messages
from pinproof.results.contrast import BETWEEN_BUILDS, against
from pinproof.results.defects.expectations import Expectation, Expectations
from pinproof.results.gaps import families_not_verified, gaps_between, gaps_in, not_compared, not_covered
from pinproof.results.generated import contrast, unlisted
from pinproof.results.records import CheckResult, Report, SpeedCase
from pinproof.results.relevance import Relevance


class Standing(Enum):
    """What a check means for the verdict, mildest first."""

    HOLDS = auto()
    FIXED = auto()
    GAINED = auto()
    UNSUPPORTED = auto()
    KNOWN = auto()  # listed for this build, with no old result that was better
    CARRIED = auto()  # it fails on both builds, and is listed
    CHANGED = auto()  # a generated input gets another answer, which breaks no rule
    ACCEPTED = auto()
    UNLISTED = auto()  # it fails on both builds, and is not
    UNJUDGED = auto()
    FAILED = auto()  # with no old result to compare with
    REGRESSED = auto()
    REFUSED = auto()  # the user's launch line does not start, which no list can excuse


HARMS = (Standing.FAILED, Standing.REGRESSED, Standing.REFUSED)


@dataclass(frozen=True)
class Ruling:
    """What one check means for the verdict."""

    standing: Standing
    check: CheckResult  # on NEW; of several attempts, the one that decided
    was: CheckResult | None = None
    entry: Expectation | None = None  # that accepts, lists or at least explains it
    flaky: bool = False
    relied_on: bool = True
    tries: tuple[tuple[int, int], ...] = ()  # failures and attempts, on OLD and on NEW
    attempted: CheckResult | None = None  # of a check that is made of cases: its runs, by what is new in them
    listed_on_new: bool = False  # `check` on NEW would take this failure as known
    others: "tuple[Ruling, ...]" = ()  # on the further faults of a check that is made of cases

    @property
    def flaky_attempt(self) -> "Ruling":
        """With a run that failed as its check, from whichever side has one."""
        return self if self.check.seen == "failed" or not self.was else replace(self, check=self.was.failures[0])

    @property
    def unjudged(self) -> "Ruling":
        """With the result that could not be judged as its check."""
        return replace(self, check=self.was) if self.was and self.was.seen == "error" != self.check.seen else self

    @property
    def status(self) -> int:
        if self.standing is Standing.UNJUDGED or (self.standing is Standing.UNLISTED and self.relied_on):
            return UNVERIFIED
        return FAILED if self.standing in HARMS and self.relied_on else HOLDS


@dataclass(frozen=True)
class Terms:
    """What a diff is judged by, beside its two reports."""

    expectations: Expectations = field(default_factory=Expectations)
    added: Sequence[str] = ()  # targets that have a pin on NEW only, and are judged as `check` would
    gaps: Sequence[str] = ()  # what the command was asked for, and could not do
    speed: Sequence[SpeedCase] | None = None
    other_model: bool = False  # a branch has changed the model, so each side has run its own


@dataclass(frozen=True)
class Verdict:
    status: int
    new: Report
    old: Report | None
    rulings: tuple[Ruling, ...]
    reasons: tuple[str, ...]  # why less was verified than was asked
    speed: Sequence[SpeedCase] | None = None
    not_covered: tuple[str, ...] = ()
    terms: Terms | None = None
    scripts: Mapping[str, str] = field(default_factory=dict)  # that reproduce findings, by their names

    def that(self, *standings: Standing, relied_on: bool | None = None) -> list[Ruling]:
        return [each for each in self.rulings if each.standing in standings and relied_on in (None, each.relied_on)]


def decide(new: Report, old: Report | None = None, terms: Terms | None = None) -> Verdict:
    """The verdict on one run, or with `old` on the move from that one to this. A pure function of its arguments."""
    terms = terms or Terms()
    before = {check.id: check for check in old.checks} if old else {}
    relevance = Relevance(new)
    basis = old.without_tolerances() if old and terms.other_model else old or new
    rulings = []
    for check in new.checks:
        was = before.get(check.id)
        if old is None or (was is None and (check.target in terms.added or _is_unchanged(check.target, old, new))):
            found = _on_its_own(check, new, terms.expectations)
        else:
            found = _Move(old, new, terms.expectations).ruling(was, against(was, check, basis, new) if was else check)
            was, check = found.was or was, check if found.attempted is None else found.attempted
        refused = check.starts_the_line and bool(check.failures)
        standing = Standing.REFUSED if refused else found.standing
        tries = tuple((len(side.failures), len(side.attempts)) for side in (was, check) if side)
        shared = replace(found, standing=standing, was=was, relied_on=relevance.affects_you(check), tries=tries)
        others = (replace(each, was=was, relied_on=shared.relied_on, tries=tries) for each in found.others)
        rulings.append(replace(shared, others=tuple(others)))

    speed = [_under_acceptance(case, new, terms.expectations) for case in terms.speed or ()]
    only_timed = bool(speed) and not new.checks and not before and not new.partial
    has_old = old and (old.targets or not terms.added)
    reasons = [
        *terms.gaps,
        *(() if only_timed else gaps_between(old, new, terms.other_model) if old and has_old else gaps_in(new)),
    ]
    if old:
        reasons += _gaps_in_rulings(rulings, terms, only_timed)
    reasons += families_not_verified(new)
    if rulings and not new.shard and not any(each.relied_on for each in rulings):
        reasons.append("nothing that you rely on was checked")
    reasons += _gaps_in_gate(speed) if terms.speed is not None else []
    statuses = {each.status for each in rulings} | {FAILED for case in speed if case.blocks}
    status = FAILED if FAILED in statuses else UNVERIFIED if reasons or UNVERIFIED in statuses else HOLDS
    unique = tuple(dict.fromkeys(reasons))
    uncovered = (*not_covered(new), *(not_compared(old, new) if old else ()))
    return Verdict(status, new, old, tuple(rulings), unique, terms.speed and speed, uncovered, terms)


def _gaps_in_gate(cases: Sequence[SpeedCase]) -> list[str]:
    gaps = [f"{case.name} could not be timed: {case.skipped}" for case in cases if case.unverified]
    if all(case.skipped and not case.broken for case in cases):
        gaps.append("the speed gate had no workload that runs on both sides")
    if unclear := [case.name for case in cases if not (case.skipped or case.unit or case.decided or case.slower)]:
        gaps.append(f"{', '.join(unclear)} stayed too noisy to tell; use a quieter machine, or --profile thorough")
    return gaps


def _under_acceptance(case: SpeedCase, new: Report, expectations: Expectations) -> SpeedCase:
    """Only the user's own entry accepts a slowdown, and only up to the ratio that it gives."""
    listed = expectations.listed(case.id, new.target(case.name.partition(" ")[0]), new.settings.device)
    within = (entry for entry in listed if case.slower and case.ratio and case.ratio <= (entry.max_ratio or 0))
    return next((case.but(accepted=entry.reason) for entry in within), case)


def _is_unchanged(target: str, old: Report, new: Report) -> bool:
    """The same files cannot have regressed, so a check that is newer than OLD's report needs no result there."""
    return bool(old.target(target).checksum) and old.target(target).checksum == new.target(target).checksum


def worst(verdicts: Sequence[Verdict]) -> int:
    statuses = {verdict.status for verdict in verdicts}
    return FAILED if FAILED in statuses else max(statuses)


def _gaps_in_rulings(rulings: list[Ruling], terms: Terms, only_timed: bool) -> list[str]:
    gaps = []
    compared = any(
        each.was and each.was.seen in ("passed", "failed") and each.check.seen != "error" for each in rulings
    )
    if not (compared or only_timed or terms.added):
        gaps.append("no check reached a verdict on both sides")
    if count := sum(each.standing is Standing.UNLISTED and each.relied_on for each in rulings):
        gaps.append(f"{count} of the checks fail on both builds and are not listed; review them, and accept them")
    if alone := [each.check.id for each in rulings if each.standing is Standing.UNJUDGED and not each.was]:
        gaps.append(f"{len(alone)} of the checks do not pass on NEW and did not run on OLD, such as {alone[0]}")
    return gaps + [
        each.check.said for each in rulings if each.check.evidence.get(BETWEEN_BUILDS) and each.check.seen == "error"
    ]


def _alone(check: CheckResult) -> Standing:
    if check.seen == "failed":
        return Standing.KNOWN if check.outcome == "known" else Standing.FAILED
    return {"passed": Standing.HOLDS, "unsupported": Standing.UNSUPPORTED}.get(check.seen, Standing.UNJUDGED)


def _on_its_own(check: CheckResult, report: Report, expectations: Expectations) -> Ruling:
    if (standing := _alone(check)) is not Standing.FAILED:
        return Ruling(standing, check)
    entry = expectations.explanation(check, report.settings.device) if YOUR_CLIENT in check.parts else None
    expected = expectations.of(check, report.target(check.target), report.settings.device)
    further = (each for each in unlisted(check) if each.failure != check.failure)
    others = (Ruling(standing, each) for each in further if not any(one.covers(each) for one in expected))
    return Ruling(standing, check, entry=entry, others=tuple(others))


def _met_a_defect(check: CheckResult) -> bool:
    """As its own run found. An entry of the user's counts only while it is in their list."""
    return check.outcome == "known" and not (check.known and check.known.own)


def is_worse(now: Failure, was: Failure) -> bool:
    if now.is_fatal != was.is_fatal:
        return now.is_fatal
    return now.size is not None and was.size is not None and now.unit == was.unit and now.size > 2 * was.size


def is_same_failure(one: CheckResult, other: CheckResult) -> bool:
    """Words count only where an old report has nothing else."""
    if old_messages.UNKNOWN in (one.fault.code, other.fault.code):
        return old_messages.pattern_of(one.said) == old_messages.pattern_of(other.said)
    return (one.fault.kind, one.fault.code) == (other.fault.kind, other.fault.code)


@dataclass(frozen=True)
class _Move:
    """The table of docs/verdicts.md, for one check."""

    old: Report
    new: Report
    expectations: Expectations

    def ruling(self, was: CheckResult | None, now: CheckResult) -> Ruling:
        if was is None or CASES not in now.evidence:
            return self.judge(was, now)
        seen = contrast(
            was, now, self.old, self.new, self._is_excused, lambda each: bool(self._covering(each, self.old))
        )
        found = replace(self.judge(seen.was, seen.now), was=seen.was, attempted=seen.now)
        found = replace(found, others=tuple(self.judge(seen.was, each) for each in found.check.further))
        if found.standing is Standing.UNLISTED and GENERATED in now.evidence:
            found = replace(found, standing=Standing.CARRIED)
        if seen.change and found.standing.value < Standing.CHANGED.value:
            return replace(found, standing=Standing.CHANGED, check=seen.change, entry=None, flaky=False)
        return found

    def _is_excused(self, check: CheckResult, was_served: bool) -> bool:
        return any(each.accepts or not was_served for each in self._covering(check, self.new))

    def judge(self, was: CheckResult | None, now: CheckResult) -> Ruling:
        if failures := now.failures:
            found = max((self._failure(was, each) for each in failures), key=lambda each: each.standing.value)
            steady = len(failures) == len(now.attempts) and was and len(was.failures) == len(was.attempts)
            flaky = not steady and found.standing in (Standing.CARRIED, Standing.UNLISTED)
            return replace(found, check=found.check.but(reruns=now.reruns), was=was, flaky=flaky)
        if now.seen == "error" or (was.seen == "error" if was else now.seen != "passed"):
            return Ruling(Standing.UNJUDGED, now)
        if was and now.seen == "unsupported":
            return Ruling(Standing.UNSUPPORTED, now) if was.seen == "unsupported" else self._regression(now)
        if was and was.seen == "unsupported":
            return Ruling(Standing.GAINED, now)
        if was and len(was.failures) == len(was.attempts):
            return Ruling(Standing.FIXED, now)
        return Ruling(Standing.HOLDS, now, flaky=bool(was and was.failures))

    def _failure(self, was: CheckResult | None, now: CheckResult) -> Ruling:
        listed = self._covering(now, self.new)
        is_listed, entry = bool(listed) or _met_a_defect(now), next(iter(listed), None) or self._explanation(now)
        found = Ruling(Standing.FAILED, now, entry=entry, listed_on_new=is_listed)
        if was is None or was.seen == "error":
            return replace(found, standing=Standing.UNJUDGED) if is_listed else found
        if was.seen == "unsupported":
            is_own = listed and listed[0].listing.own
            return replace(found, standing=Standing.ACCEPTED if is_own else Standing.KNOWN) if is_listed else found
        # One defect may show under several codes, as upstream rewords its errors.
        no_milder = (each for each in was.failures if not is_worse(now.fault, each.fault))
        same = [each for each in no_milder if is_same_failure(each, now) or any(one.covers(each) for one in listed)]
        if not same:
            return self._regression(now)
        # What is known of OLD carries over, within its own bounds.
        of_old = [one for each in same for one in self._covering(each, self.old)]
        on_old = any(one.covers(now) for one in of_old) if of_old else any(map(_met_a_defect, same))
        return replace(found, standing=Standing.CARRIED if is_listed or on_old else Standing.UNLISTED)

    def _regression(self, now: CheckResult) -> Ruling:
        listed = self._covering(now, self.new)
        accepting = next((each for each in listed if each.accepts), None)
        observed = next((each for each in listed if each.is_due and not each.listing.own), None)
        standing = Standing.ACCEPTED if accepting else Standing.REGRESSED
        return Ruling(standing, now, entry=accepting or observed or self._explanation(now))

    def _covering(self, check: CheckResult, side: Report) -> list[Expectation]:
        expected = self.expectations.of(check, side.target(check.target), side.settings.device)
        return [each for each in expected if each.covers(check)]

    def _explanation(self, check: CheckResult) -> Expectation | None:
        return self.expectations.explanation(check, self.new.settings.device)
