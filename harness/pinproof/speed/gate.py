"""The speed gate: OLD and NEW run side by side and take turns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pinproof.errors import Crashed, Inconclusive, PinproofError, Unsupported, Violation
from pinproof.progress import say
from pinproof.speed.ratio import Action, Ratio, interleave
from pinproof.speed.workloads import GATED
from pinproof.symptoms import headline
from pinproof.targets.base import Target
from pinproof.verdicts.records import Json, SpeedCase

Workload = Callable[[Any], Action]
_LACKING = (Unsupported, Inconclusive)


class _Stopped(Exception):
    """What kept each side from running a workload."""

    def __init__(self, old: PinproofError | None, new: PinproofError | None) -> None:
        self.old, self.new = old, new


def compare(workload: Workload, old: Target, new: Target, seconds: float) -> tuple[Ratio, bool]:
    """A slowdown counts only if it shows again on new servers: one process can be unlucky in its memory layout."""

    def measure() -> Ratio:
        found = None
        try:
            found = interleave(*_actions(workload, old, new), seconds)
            if crashes := _crashes(old, new):
                raise crashes
            return found
        finally:
            for target in (old, new):
                target.host.pool.end_check(suspect=found is None or found.slower)

    found = measure()
    return (again := measure(), again.slower) if found.slower else (found, False)


def _crashes(old: Target, new: Target) -> _Stopped | None:
    found: list[Crashed | None] = [target.host.pool.crash() for target in (old, new)]
    return _Stopped(*found) if any(found) else None


def _actions(workload: Workload, old: Target, new: Target) -> tuple[Action, Action]:
    """NEW's and OLD's. Both are tried, so that what OLD lacks does not hide a crash of NEW."""
    made: list[Action | PinproofError] = []
    for target in (old, new):
        try:
            made.append(workload(target))
        except PinproofError as error:
            made.append(error)
    before, after = made
    if isinstance(before, PinproofError) or isinstance(after, PinproofError):
        raise _Stopped(*(each if isinstance(each, PinproofError) else None for each in made))

    def blaming(action: Action, is_new: bool) -> Action:
        def run() -> object:
            try:
                return action()
            except PinproofError as error:
                raise (_Stopped(None, error) if is_new else _Stopped(error, None)) from None

        return run

    return blaming(after, is_new=True), blaming(before, is_new=False)


def _not_timed(name: str, stopped: _Stopped) -> SpeedCase:
    old, new = stopped.old, stopped.new
    if (
        new
        and not isinstance(old, Violation)
        and (isinstance(new, Violation) or (not old and isinstance(new, Unsupported)))
    ):
        return SpeedCase(name=name, slower=False, skipped=f"on NEW, {headline(str(new))}", broken=True)
    # Only what OLD lacks is no gap: a crash, a hang or a build that does not start is one.
    lacking = isinstance(old, _LACKING) and (new is None or isinstance(new, _LACKING))
    side, error = ("NEW", new) if new and (old is None or isinstance(old, _LACKING)) else ("OLD", old)
    return SpeedCase(name=name, slower=False, skipped=f"on {side}, {headline(str(error))}", unverified=not lacking)


def timed_cases(old: Mapping[str, Target], new: Mapping[str, Target], seconds: float) -> Iterator[SpeedCase]:
    for name, target in new.items():
        for title, workload in GATED[type(target)].items():
            case = f"{name} {title}"
            if type(old.get(name)) is not type(target):
                yield SpeedCase(name=case, slower=False, skipped="the old pin has no such target")
                continue
            say(f"timing {case}")
            try:
                found, slower = compare(workload, old[name], target, seconds)
            except _Stopped as stopped:
                yield _not_timed(case, stopped)
            else:
                figures = {key: round(value, 3) for key, value in asdict(found).items()}
                yield SpeedCase(name=case, slower=slower, decided=found.decided, **figures)


def run_gate(old: Mapping[str, Target], new: Mapping[str, Target], seconds: float) -> Iterator[Json]:
    """The same, as JSON."""
    return (case.to_json() for case in timed_cases(old, new, seconds))
