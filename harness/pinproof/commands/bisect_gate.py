"""Bisects a slowdown or a higher cost: each build is measured in turns with GOOD."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pinproof.builds.pin import Pin
from pinproof.commands.runs.gate.cases import named_by, with_speed
from pinproof.config.spec import Spec
from pinproof.errors import BadInput, CannotVerify
from pinproof.results.report.sections import speed_text
from pinproof.results.verdict import Terms


class GateAgainstGood:
    def __init__(self, spec: Spec, target: str, good: Pin) -> None:
        self._spec, self._target, self._good = spec, target, good

    def worse(self, pin: Pin, wanted: Callable[[str], bool]) -> tuple[dict[str, str], Sequence[str]]:
        """What is worse on this build, by the id of its case; and why anything could not be measured."""
        old, new = (replace(self._spec, pins={self._target: each}) for each in (self._good, pin))
        terms = with_speed(old, new, Terms(), wanted)
        if "the run was interrupted" in terms.gaps:
            raise KeyboardInterrupt
        cases = terms.speed or ()
        gaps = [*terms.gaps, *(speed_text(case) for case in cases if case.skipped and not case.broken)]
        return {case.id: speed_text(case) for case in cases if case.blocks}, gaps if cases else ["nothing was selected"]

    def tracked(self, bad: Pin) -> dict[str, str]:
        worse, gaps = self.worse(bad, named_by(self._spec.keyword))
        if not worse and gaps:
            raise CannotVerify(f"nothing is worse on {bad}, but not all was measured: {gaps[0]}")
        if not worse:
            raise BadInput(f"{bad} is not bad: it is no slower and costs no more than {self._good}")
        return worse
