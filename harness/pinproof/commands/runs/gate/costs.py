"""The gate's figures that are not timed in pairs. One side runs after the other, as a large model fits only once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pinproof.builds.devices import CUDA
from pinproof.checks.speed import workloads
from pinproof.commands.runs.gate.footprint import Footprint, footprint
from pinproof.commands.runs.gate.stopped import Stopped, not_measured
from pinproof.errors import PinproofError
from pinproof.results.records import SpeedCase
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.subjects import Ik
from pinproof.system.progress import say

T = TypeVar("T")
_TRIES = 3  # a figure is worse only if it is so on new servers each time


@dataclass(frozen=True)
class Cost:
    name: str
    unit: str
    of: Callable[[Any], float | None]
    factor: float  # it is worse when it has moved by both this factor and this difference
    difference: float
    more_is_better: bool = False

    def case(self, target: str, old: object, new: object) -> SpeedCase:
        name, before, after = f"{target} {self.name}", self.of(old), self.of(new)
        if before is None or after is None:
            absent = f"{'OLD' if before is None else 'NEW'} does not show it"
            return SpeedCase(name=name, slower=False, skipped=absent, unverified=before is not None, unit=self.unit)
        low, high = (after, before) if self.more_is_better else (before, after)
        worse = high > low * self.factor and high - low > self.difference
        ratio = max(high, self.difference) / max(low, self.difference)
        figures: dict[str, Any] = {"ratio": round(ratio, 3), "old": round(before, 2), "new": round(after, 2)}
        return SpeedCase(name=name, slower=worse, decided=True, unit=self.unit, **figures)


_DEVICE_BUFFERS = Cost("device buffers", "MiB", lambda found: found.device_mebibytes, 1.1, 1)
_OF_NVIDIA = (
    Cost("GPU memory", "MiB", lambda found: found.gpu_mebibytes, 1.1, 32),
    Cost("GPU memory growth", "KiB a request", lambda found: found.gpu_growth_kibibytes, 1.5, 32),
)
FOOTPRINT = (
    Cost("peak memory", "MiB", lambda found: found.peak_mebibytes, 1.1, 4),
    Cost("memory growth", "KiB a request", lambda found: found.growth_kibibytes, 1.5, 4),
    _DEVICE_BUFFERS,
    *_OF_NVIDIA,
    Cost("time to ready", "s", lambda found: found.ready_seconds, 1.1, 0.5),
)
ACCEPTANCE = Cost("draft acceptance", "% of tokens", lambda share: 100 * share, 1.1, 2, more_is_better=True)


def _on_each(measure: Callable[[Any, T | None], T], old: Target, new: Target) -> tuple[T, T]:
    """`measure` is given OLD's result for NEW. Both are tried, so that what OLD lacks does not hide a crash of NEW."""
    found: list[T] = []
    errors: list[PinproofError | None] = []
    for target in (old, new):
        try:
            found.append(measure(target, found[0] if found else None))
            errors.append(target.host.pool.crash())
        except PinproofError as error:
            errors.append(error)
        finally:
            target.host.pool.stop_all()
    if any(errors):
        raise Stopped(*errors)
    return found[0], found[1]


def _cases(costs: list[Cost], measure: Callable[[Any, Any], object], old: Target, new: Target) -> Iterator[SpeedCase]:
    for attempt in range(1, _TRIES + 1):
        if not costs:
            return
        say(f"measuring {new.name} {', '.join(cost.name for cost in costs)}")
        try:
            sides = _on_each(measure, old, new)
        except Stopped as stopped:
            yield from (not_measured(f"{new.name} {cost.name}", stopped, new).but(unit=cost.unit) for cost in costs)
            return
        cases = {cost: cost.case(new.name, *sides) for cost in costs}
        costs = [cost for cost, case in cases.items() if case.slower and attempt < _TRIES]
        yield from (case for cost, case in cases.items() if cost not in costs)


def cost_cases(old: Target, new: Target, seconds: float, wanted: Callable[[str], bool]) -> Iterator[SpeedCase]:
    def chosen(*costs: Cost) -> list[Cost]:
        applying = (cost for cost in costs if cost is not _DEVICE_BUFFERS or new.host.device.is_gpu)
        applying = (cost for cost in applying if cost not in _OF_NVIDIA or new.host.device.name == CUDA.name)
        return [cost for cost in applying if wanted(f"{new.name} {cost.name}")]

    def measure(target: Engine | Ik, before: Footprint | None) -> Footprint:
        return footprint(target, seconds, before.requests if before else 0)

    if isinstance(new, Engine | Ik):
        yield from _cases(chosen(*FOOTPRINT), measure, old, new)
        yield from _cases(chosen(ACCEPTANCE), lambda target, _: workloads.drafted_share(target), old, new)
