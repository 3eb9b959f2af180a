"""The speed gate: OLD and NEW run side by side and take turns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pinproof.checks.speed.ratio import Action, Ratio, interleave
from pinproof.checks.speed.workloads import GATED
from pinproof.commands.runs.gate.costs import cost_cases
from pinproof.commands.runs.gate.stopped import Stopped, not_measured
from pinproof.errors import Crashed, PinproofError
from pinproof.results.records import SpeedCase
from pinproof.servers.targets.base import Target
from pinproof.system.progress import say

Workload = Callable[[Any], Action]


def compare(workload: Workload, old: Target, new: Target, seconds: float) -> tuple[Ratio, bool]:
    """A slowdown counts only if it shows on a second pair of servers."""

    def measure() -> Ratio:
        found = None
        try:
            found = interleave(*_actions(workload, old, new), seconds)
            if crashes := _crashes(old, new):
                raise crashes
            return found
        finally:
            for target in (old, new):
                target.host.pool.end_check(suspect=found is None or found.needs_new_servers)

    found = measure()
    return (again := measure(), again.slower) if found.needs_new_servers else (found, False)


def _crashes(old: Target, new: Target) -> Stopped | None:
    found: list[Crashed | None] = [target.host.pool.crash() for target in (old, new)]
    return Stopped(*found) if any(found) else None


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
        raise Stopped(*(each if isinstance(each, PinproofError) else None for each in made))

    def blaming(action: Action, is_new: bool) -> Action:
        def run() -> object:
            try:
                return action()
            except PinproofError as error:
                raise (Stopped(None, error) if is_new else Stopped(error, None)) from None

        return run

    return blaming(after, is_new=True), blaming(before, is_new=False)


def timed_cases(
    old: Mapping[str, Target], new: Mapping[str, Target], seconds: float, wanted: Callable[[str], bool] = bool
) -> Iterator[SpeedCase]:
    for name, target in new.items():
        for title, workload in GATED[type(target)].items():
            if not wanted(case := f"{name} {title}"):
                continue
            if type(old.get(name)) is not type(target):
                yield SpeedCase(name=case, slower=False, skipped="the old pin has no such target")
                continue
            say(f"timing {case}")
            try:
                found, slower = compare(workload, old[name], target, seconds)
            except Stopped as stopped:
                yield not_measured(case, stopped, target)
            else:
                figures = {key: round(value, 3) for key, value in asdict(found).items()}
                yield SpeedCase(name=case, slower=slower, decided=found.decided or found.sound, **figures)


def gate_cases(
    old: Mapping[str, Target], new: Mapping[str, Target], seconds: float, wanted: Callable[[str], bool] = bool
) -> Iterator[SpeedCase]:
    """Times, then memory and the other costs. `wanted` chooses among them by name."""
    yield from timed_cases(old, new, seconds, wanted)
    for target in (*old.values(), *new.values()):
        target.host.pool.stop_all()
    for name, target in new.items():
        if type(old.get(name)) is type(target):
            yield from cost_cases(old[name], target, seconds, wanted)
