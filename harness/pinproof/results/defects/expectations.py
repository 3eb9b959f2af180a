"""The one rule by which `check` and `diff` take a failure for a known one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pinproof.config.known_failures import KnownFailure
from pinproof.config.spec import YOUR_CLIENT
from pinproof.errors import CONTROL_FAILED, NATS, NOT_FINITE, Failure, Kind
from pinproof.results import old_messages
from pinproof.results.defects.catalogue import Catalogue, Defect, Exposure, client_faults, has_code, shipped_catalogue
from pinproof.results.defects.observations import Observations, Witness, shipped_observations
from pinproof.results.generated import unlisted
from pinproof.results.records import CheckResult, Listing, Report, TargetFacts
from pinproof.system.wildcards import ByCheck

_SHORTEST_SIGN = len("abort")


@dataclass(frozen=True)
class Expectation:
    """A defect, or an entry of the user's, that a check may show on a build."""

    source: Defect | KnownFailure
    is_due: bool = False  # a pass is then an error

    def covers(self, check: CheckResult) -> bool:
        if isinstance(self.source, Defect):
            return self.source.is_shown_by(check.fault)
        return _excuses(self.source, check.fault, check.said)

    @property
    def accepts(self) -> bool:
        """Whether it can accept a regression. The catalogue alone accepts nothing."""
        return isinstance(self.source, KnownFailure) and self.source.names_its_failure

    @property
    def listing(self) -> Listing:
        if isinstance(source := self.source, KnownFailure):
            return Listing(reason=source.reason, upstream=source.upstream, own=True)
        return Listing(name=source.name, reason=source.says, upstream=source.link, workaround=source.workaround)


def _excuses(entry: KnownFailure, failure: Failure, message: str) -> bool:
    """A crash, a hang or a NaN is covered only by an entry that names it. Only `symptom` and `max_nats` read words."""
    kinds = (failure.kind, Kind.WRONG) if failure.kind is Kind.REFUSED else (failure.kind,)
    if entry.max_ratio or failure.code == CONTROL_FAILED or entry.fault not in ("", *kinds):
        return False
    is_larger = entry.max_size is not None and not (failure.size or 0) <= entry.max_size
    if is_larger or (entry.code and not has_code(entry.code, failure)):
        return False
    if entry.code and entry.names_its_failure and not (entry.symptom or entry.max_nats):
        return True
    if failure.is_fatal and not entry.fault:
        named = re.search(entry.symptom, old_messages.signs_of(message))
        return bool(named and len(named.group()) >= _SHORTEST_SIGN and entry.names_its_failure)
    sized = old_messages.failure_in(message) if failure.size is None and (entry.symptom or entry.max_nats) else failure
    if NOT_FINITE in failure.code + sized.code and (entry.max_nats or not re.search("nan|inf", entry.symptom)):
        return False
    too_large = entry.max_nats and sized.unit in (NATS, "") and (sized.size or 0) > entry.max_nats
    return bool(re.search(entry.symptom, message)) and not too_large


class Expectations:
    def __init__(
        self,
        own: Sequence[KnownFailure] = (),
        catalogue: Catalogue | None = None,
        observations: Observations | None = None,
    ) -> None:
        self._own = ByCheck((pattern, entry) for entry in own for pattern in entry.checks)
        self._catalogue, self._observations = catalogue or shipped_catalogue(), observations or shipped_observations()

    def listed(self, check_id: str, target: TargetFacts, device: str) -> list[KnownFailure]:
        """The user's entries."""
        entries = (entry for _, entry in self._own.about(check_id))
        return [entry for entry in entries if any(entry.is_for(name, device) for name in target.names)]

    def of(self, check: CheckResult, target: TargetFacts, device: str) -> list[Expectation]:
        """The user's own first."""
        # Builds were observed on the probes. Another model may not reach a defect, or reach it in other checks.
        on_probes = target.runtime != "url" and not check.on_own_model
        listed = self.listed(check.id, target, device)
        found = [Expectation(entry, on_probes and not entry.intermittent) for entry in listed]
        exposures = [each for each in self._catalogue.exposures(check.id) if each.defect.is_on(device)]
        witnesses = self._observations.witnesses(target, device) if exposures else []
        for each in exposures:
            having = [witness for witness in witnesses if self._has(witness, each)]
            here = [witness for witness in having if check.id in witness.build.shows.get(each.defect.name, ())]
            if here or (having and not (each.is_steady and on_probes and check.by_default)):
                is_due = each.is_steady and on_probes and any(witness.is_the_same for witness in here)
                found.append(Expectation(each.defect, is_due))
        return found

    def _has(self, witness: Witness, exposure: Exposure) -> bool:
        build, defect = witness.build, exposure.defect
        if witness.of_its_device_only and not defect.device:
            return False
        if build.shows.get(defect.name):
            return True
        # One run may have missed a defect that shows only sometimes.
        return not exposure.is_steady and self._observations.surround(build, defect.name)

    def foreseen(self, old: TargetFacts, new: TargetFacts, device: str) -> list[str]:
        """One check for each defect that NEW is taken to have, and OLD is not."""
        before, after = (self._observations.witnesses(side, device) for side in (old, new))
        had = {name for each in before for name, checks in each.build.shows.items() if checks}
        return [min(ids) for each in after for name, ids in each.build.shows.items() if ids and name not in had]

    def explanation(self, check: CheckResult, device: str) -> Expectation | None:
        """The defect that a failure looks like, on whatever build. It tells the reader, and excuses nothing."""
        defect = self._catalogue.explaining(check, device)
        defect = defect or (client_faults().explaining(check, device) if YOUR_CLIENT in check.parts else None)
        return Expectation(defect) if defect else None


def ruled_again(report: Report, expectations: Expectations) -> Report:
    """Under the user's list as it is now, which may not be the one that the report was made with."""

    def again(check: CheckResult) -> CheckResult:
        expected = expectations.of(check, report.target(check.target), report.settings.device)
        raw = check.but(outcome=check.seen, known=None, summary=check.summary * (check.seen != "passed"))
        uncovered = (each for each in unlisted(raw) if not any(one.covers(each) for one in expected))
        if first := next(uncovered, None):
            return raw.but(failure=first.failure, summary=first.summary)
        return ruled(raw, expected)

    def is_about_the_list(check: CheckResult) -> bool:
        was_listed = (check.known and check.known.own) or (check.outcome, check.raw) == ("error", "passed")
        return bool(was_listed or expectations.listed(check.id, report.target(check.target), report.settings.device))

    return report.but(checks=[again(each) if is_about_the_list(each) else each for each in report.checks])


def ruled(check: CheckResult, expected: Sequence[Expectation]) -> CheckResult:
    """A result as it stands once what is known has been applied."""
    if check.seen == "failed" and (found := next((each for each in expected if each.covers(check)), None)):
        return check.but(outcome="known", known=found.listing)
    if check.seen != "passed":
        return check
    if due := next((each.source for each in expected if each.is_due), None):
        lister = due.where if isinstance(due, KnownFailure) else f"the catalogue ({due.name})"
        return check.but(outcome="error", summary=f"it passes, but {lister} lists it as failing on this build")
    absent = [each.source.name for each in expected if isinstance(each.source, Defect)]
    return check.but(not_shown=absent) if absent else check
