"""Gathers the evidence for a verdict on a bump: all of NEW, what matters of OLD, and reruns of what differs."""

from collections.abc import Sequence
from dataclasses import replace

from pinproof.commands.runs.confirming import by_id, confirmed, reruns_due
from pinproof.commands.runs.sides import NOTHING, Side, no_checks, run_sides
from pinproof.commands.runs.spreading import needs_one_core, spread_probes
from pinproof.commands.runs.store import Store, lasting_store
from pinproof.config.spec import Spec
from pinproof.config.targets import LLAMA
from pinproof.results.defects.expectations import ruled_again
from pinproof.results.findings import cause_of, findings_of
from pinproof.results.records import CheckResult, Report
from pinproof.results.shards import extended
from pinproof.results.sparing import needed_on_old
from pinproof.results.verdict import Standing, Terms, decide
from pinproof.system.progress import write_line

_KEPT = "run"
_EARLY_LOOKS, _CHECKS_A_LOOK = 3, 4


class Comparison:
    def __init__(self, old: Side, new: Side, terms: Terms) -> None:
        self._old, self._new, self._terms = old, new, terms
        self._before: Report | None = None  # OLD's results so far
        self._reruns: dict[str, list[CheckResult]] = {}  # that NEW has had ahead of time
        self._looks_left = _EARLY_LOOKS
        self._told: set[str] = set()

    def reports(self, ran: Report | None = None, *, rerun: bool = False) -> tuple[Report, Report]:
        """OLD's and NEW's. `ran` is OLD's report, where an earlier comparison has made it."""
        old, new = self._old, self._new
        store = lasting_store(old) if isinstance(old, Spec) else None
        if kept := not (ran or rerun) and store and store.recall(_KEPT):
            ran = ruled_again(kept, self._terms.expectations).but(kept=True)
        before, after = run_sides(ran or self._first_on_old(), self._first_on_new(), self._look_early)
        self._before = before = self._before or before
        if isinstance(new, Spec) and after.spared and not (before.partial or after.partial):
            self._tell(before, after)
            rest = spread_probes(replace(by_id(new, after.spared, before), first=self._likeliest()))
            after = extended(after, run_sides(before, rest, self._look_early)[1])
        after = after.but(checks=[each.but(reruns=self._reruns.get(each.id, each.reruns)) for each in after.checks])
        while not (after.partial or self._before.partial):
            if not self._run_on_old(needed_on_old(after, self._before, self._terms.expectations)):
                break
        _keep(store, self._before)
        # On probes NEW needs nothing of OLD, so it is kept too, for the day when it is OLD.
        _keep(lasting_store(new) if isinstance(new, Spec) and needs_one_core(new) else None, after)
        return confirmed((old, new), self._before, after, self._terms)

    def _first_on_old(self) -> Side:
        """The user's own parts, by which NEW's are judged. An attached server has only its own model."""
        if isinstance(old := self._old, Report):
            return old
        spares = not any(isinstance(side, Spec) and side.has_attached_pin for side in (old, self._new))
        return replace(old, spares=spares, saves_failures=False, workers=None if spares else old.workers)

    def _first_on_new(self) -> Side:
        """The user's own parts run first and alone, so that the probes can then take a core each."""
        if isinstance(new := self._new, Report):
            return new
        has_own = bool(new.checks or new.client) or not (needs_one_core(new) or new.device.is_gpu)
        return replace(new, spares=has_own and not (new.has_attached_pin or new.workers), first=self._likeliest())

    def _likeliest(self) -> tuple[str, ...]:
        old, new = (no_checks(side) if isinstance(side, Spec) else side for side in (self._old, self._new))
        device = self._new.device.name if isinstance(self._new, Spec) else new.settings.device
        return tuple(self._terms.expectations.foreseen(old.target(LLAMA.name), new.target(LLAMA.name), device))

    def _run_on_old(self, ids: Sequence[str]) -> bool:
        """Whether any of them has run."""
        before = self._before
        if not (ids and before and isinstance(self._old, Spec)):
            return False
        spec = replace(by_id(self._old, ids, before), saves_failures=False)
        more, end = run_sides(spread_probes(spec), NOTHING)
        self._before = extended(before, more.but(partial=more.partial or end.partial))
        return len(self._before.spared) < len(before.spared)

    def _look_early(self, before: Report, so_far: Report) -> None:
        """While NEW still runs, its first new failures are tried on OLD and confirmed, so that the user can start."""
        self._before = before = self._before or before
        if self._told or not self._looks_left or not before.spared or not (suspects := self._suspects(before, so_far)):
            return
        self._looks_left -= 1
        self._run_on_old([check.id for check in suspects if check.id in before.spared])
        after = so_far.but(checks=suspects, not_run=[], partial=False)
        self._before, after = confirmed((self._old, self._new), self._before, after, self._terms)
        if self._before.partial or after.partial:
            raise KeyboardInterrupt
        self._reruns |= {check.id: check.reruns for check in after.checks}
        self._tell(self._before, after)

    def _suspects(self, before: Report, so_far: Report) -> list[CheckResult]:
        """The worst failures that nothing leads one to expect on OLD, each of another cause."""
        expectations, found = self._terms.expectations, dict[object, CheckResult]()
        for each in decide(so_far).that(Standing.FAILED, Standing.KNOWN, relied_on=True):
            check = each.check
            on_old = expectations.of(check, before.target(check.target), before.settings.device)
            is_accepted = check.known and check.known.own
            if not (is_accepted or check.id in self._reruns or any(one.covers(check) for one in on_old)):
                found.setdefault(cause_of(each), check)
        return sorted(found.values(), key=lambda check: (not check.fault.is_fatal, check.seconds))[:_CHECKS_A_LOOK]

    def _tell(self, before: Report, after: Report) -> None:
        """Only what has been confirmed, or needs no rerun."""
        due = reruns_due(verdict := decide(after, before, self._terms))
        for each in findings_of(verdict):
            is_news = each.blocks and each.standing in (Standing.REGRESSED, Standing.REFUSED)
            if is_news and each.name not in self._told and due.keys().isdisjoint(each.ids):
                write_line(f"pinproof: regressed: {each.name}: {each.sentence}")
                self._told.add(each.name)


def _keep(store: Store | None, report: Report) -> None:
    """What could not be judged is worth a second look, and so is a failure of the user's own stack."""
    in_doubt = any(each.seen == "error" or (each.is_yours and each.outcome == "failed") for each in report.checks)
    if store and report.checks and not (in_doubt or report.partial or report.missing):
        store.keep(_KEPT, report.but(kept=False, checks=[each.but(reruns=[]) for each in report.checks]))
