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
# A median of single calls hides stalls. Where the total time is this much longer, they are counted.
_STALLING, _LIKE_THE_WORST, _BY_CHANCE, _ENOUGH_STALLS = 1.25, 0.3, 0.005, 16
_PAIRS_FOR_A_FLUKE = 120  # among this many, one stall alone is the machine's
_PAIRS_TO_MEET_A_STALL = 30  # a quick workload gets this many before it is called sound
_LONGER = 5  # times the budget, for a ratio that is still unclear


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

    @property
    def sound(self) -> bool:
        """Short of the line for certain; or, when time ran out first, probably short of it and certainly of 15%."""
        return self.high < SLOWER or (self.ratio < SLOWER and self.high < 1.13)

    @property
    def needs_new_servers(self) -> bool:
        """One process can be unlucky in its memory layout. That explains no stalls, which new servers might hide."""
        return self.slower or (not self.sound and self.high < _STALLING)


def estimate(ratios: Sequence[float]) -> Ratio:
    """The median, and its 95% interval by the sign test: a shared machine's noise has no shape to assume."""
    ordered, count = sorted(ratios), len(ratios)
    outside, tail = 0, 1
    while 40 * (tail := tail + math.comb(count, outside + 1)) <= 2**count:
        outside += 1
    return Ratio(statistics.median(ordered), ordered[outside], ordered[-1 - outside], count)


def seconds_of(action: Action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _with_stalls(calls: Ratio, pairs: Sequence[tuple[float, float]]) -> Ratio:
    """A busy machine stalls either side by chance, so the stalls of the two are counted and compared."""
    by_difference = sorted(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    usual = by_difference[: -1 if len(pairs) >= _PAIRS_FOR_A_FLUKE else None]
    total = sum(action for action, _ in usual) / sum(baseline for _, baseline in usual)
    if calls.slower or total <= _STALLING:
        return calls
    differences = [action - baseline for action, baseline in usual]
    stalls = [each for each in differences if abs(each) >= _LIKE_THE_WORST * abs(differences[-1])]
    theirs = sum(each < 0 for each in stalls)
    by_chance = sum(math.comb(len(stalls), count) for count in range(theirs + 1)) / 2 ** len(stalls)
    if by_chance < _BY_CHANCE:
        return Ratio(total, min(total, _STALLING), total, calls.pairs)
    return calls if len(stalls) >= _ENOUGH_STALLS else replace(calls, high=max(calls.high, total))


def interleave(action: Action, baseline: Action, seconds: float, until_decided: bool = True) -> Ratio:
    """Warm both up, then time them in pairs. Who goes first alternates, so that drift cancels."""
    for _ in range(_WARM_UPS):
        action(), baseline()
    pairs: list[tuple[float, float]] = []
    began, budget = time.monotonic(), _LONGER if until_decided else 1
    while True:
        for _ in range(_PAIRS_BETWEEN_LOOKS // 2):
            first, second, third, fourth = map(seconds_of, (baseline, action, action, baseline))
            pairs += [(second, first), (third, fourth)]
        found = _with_stalls(estimate([one / other for one, other in pairs]), pairs)
        spent = (time.monotonic() - began) / seconds
        enough = FEWEST_PAIRS if found.slower or spent > 1 / 3 else _PAIRS_TO_MEET_A_STALL
        if (
            (until_decided and found.decided and len(pairs) >= enough)
            or spent > budget
            or len(pairs) >= MOST_PAIRS * budget
        ):
            return found
