"""The time of one action over another's, with a confidence interval."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

Action = Callable[[], object]
# Two servers of one build differ by a few percent, and a slowdown of 15% must be flagged: the line is between.
SLOWER = 1.075
FEWEST_PAIRS, MOST_PAIRS, _PAIRS_BETWEEN_LOOKS = 12, 400, 6
_WARM_UPS = 2
# A median of single calls hides stalls. Where the total time is this much longer, sums of calls are judged too.
_STALLING, _FEWEST_SUMS = 1.25, 6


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


def _with_stalls(calls: Ratio, sums: Sequence[tuple[float, float]]) -> Ratio:
    """`sums` are the action's and the baseline's times in each round of pairs."""
    total = sum(action for action, _ in sums) / sum(baseline for _, baseline in sums)
    if calls.slower or total <= _STALLING:
        return calls
    rounds = estimate([action / baseline for action, baseline in sums])
    if len(sums) >= _FEWEST_SUMS and rounds.decided:
        return replace(rounds, pairs=calls.pairs) if rounds.slower else calls
    return replace(calls, high=max(calls.high, total))


def interleave(action: Action, baseline: Action, seconds: float, until_decided: bool = True) -> Ratio:
    """Warm both up, then time them in pairs. Who goes first alternates, so that drift cancels."""
    for _ in range(_WARM_UPS):
        action(), baseline()
    pairs: list[tuple[float, float]] = []
    sums: list[tuple[float, float]] = []
    deadline = time.monotonic() + seconds
    while True:
        for _ in range(_PAIRS_BETWEEN_LOOKS // 2):
            first, second, third, fourth = map(seconds_of, (baseline, action, action, baseline))
            pairs += [(second, first), (third, fourth)]
        ours, theirs = map(sum, zip(*pairs[-_PAIRS_BETWEEN_LOOKS:], strict=True))
        sums.append((ours, theirs))
        found = _with_stalls(estimate([one / other for one, other in pairs]), sums)
        settled = until_decided and found.decided and len(pairs) >= FEWEST_PAIRS
        if settled or time.monotonic() > deadline or len(pairs) >= MOST_PAIRS:
            return found
