"""The time of one action over another's, with a confidence interval."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Action = Callable[[], object]
# Two servers of one build differ by a few percent, and a slowdown of 15% must be flagged: the line is between.
SLOWER = 1.075
FEWEST_PAIRS, MOST_PAIRS, _PAIRS_BETWEEN_LOOKS = 12, 400, 6
_WARM_UPS = 2


@dataclass(frozen=True)
class Ratio:
    ratio: float
    low: float
    high: float
    pairs: int

    @property
    def decided(self) -> bool:
        return not self.low <= SLOWER <= self.high

    @property
    def slower(self) -> bool:
        """Past the line for certain; or, when time ran out first, probably past it and certainly past 1."""
        return self.low > SLOWER or (self.ratio > SLOWER and self.low > 1.02)


def estimate(ratios: Sequence[float]) -> Ratio:
    """The median, and its 95% interval by the sign test: a shared machine's noise has no shape to assume."""
    ordered, count = sorted(ratios), len(ratios)
    outside, tail = 0, 0.5**count
    while (tail := tail + math.comb(count, outside + 1) * 0.5**count) <= 0.025:
        outside += 1
    return Ratio(statistics.median(ordered), ordered[outside], ordered[-1 - outside], count)


def seconds_of(action: Action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def interleave(action: Action, baseline: Action, seconds: float, until_decided: bool = True) -> Ratio:
    """Warm both up, then time them in pairs. Who goes first alternates, so that drift cancels."""
    for _ in range(_WARM_UPS):
        action(), baseline()
    ratios: list[float] = []
    deadline = time.monotonic() + seconds
    while True:
        for _ in range(_PAIRS_BETWEEN_LOOKS // 2):
            first, second, third, fourth = map(seconds_of, (baseline, action, action, baseline))
            ratios += [second / first, third / fourth]
        found = estimate(ratios)
        settled = until_decided and found.decided and len(ratios) >= FEWEST_PAIRS
        if settled or time.monotonic() > deadline or len(ratios) >= MOST_PAIRS:
            return found
