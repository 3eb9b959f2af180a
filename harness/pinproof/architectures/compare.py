"""How far apart two answers of a tiny model are."""

import math

from pinproof.architectures.golden import KEPT, Answer
from pinproof.errors import Violation


def distance(actual: Answer, expected: Answer) -> float:
    """The largest gap between logprobs, up to the step at which the two choose different tokens."""
    if len(actual) != len(expected) or not all(actual):
        return math.inf
    gaps = [0.0]
    for got, wanted in zip(actual, expected, strict=True):
        floor = min(got.values())
        # A token that is not among the candidates is at least this far down.
        gaps += [
            abs(got[token] - value) if token in got else max(value - floor, 0)
            for token, value in list(wanted.items())[:KEPT]
        ]
        if not got.keys() & wanted.keys():
            return max([*gaps, 1.0])
        if next(iter(got)) != next(iter(wanted)):
            break
    return math.inf if any(map(math.isnan, gaps)) else max(gaps)


def vector_distance(actual: Answer, expected: Answer) -> float:
    gaps = [abs(actual[0].get(index, math.inf) - value) for index, value in expected[0].items()]
    return math.inf if any(map(math.isnan, gaps)) else max(gaps)


def assert_within(
    gap: float, tolerance: float, fault: str, actual: Answer, expected: Answer, unit: str = "nats"
) -> None:
    """The first line names only the kind of fault and its size, because `diff` compares failures by it."""
    __tracebackhide__ = True
    if not gap <= tolerance:
        got, wanted = (
            [{key: round(value, 3) for key, value in list(step.items())[:3]} for step in answer]
            for answer in (actual, expected)
        )
        size = f"{gap:.3f} {unit} apart (rounding is under {tolerance:g})"
        raise Violation(f"{fault}: {size}\ngot    {got}\nwanted {wanted}")
