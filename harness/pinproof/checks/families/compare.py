"""How far apart two answers of a tiny model are."""

from pinproof.errors import NATS, Violation
from pinproof.models.families.golden import KEPT, Answer
from pinproof.oracles.distances import component_gap, generation_gap
from pinproof.oracles.prediction import LOGPROBS_DIFFER


def distance(actual: Answer, expected: Answer) -> float:
    """The largest gap between logprobs, up to the step at which the two choose different tokens."""
    return generation_gap(actual, expected, among=KEPT)


def vector_distance(actual: Answer, expected: Answer) -> float:
    return component_gap(actual[0], expected[0])


def assert_within(gap: float, tolerance: float, fault: str, actual: Answer, expected: Answer, unit: str = NATS) -> None:
    __tracebackhide__ = True
    if not gap <= tolerance:
        got, wanted = (
            [{key: round(value, 3) for key, value in list(step.items())[:3]} for step in answer]
            for answer in (actual, expected)
        )
        size = f"{gap:.3f} {unit} apart (rounding is under {tolerance:g})"
        code = LOGPROBS_DIFFER if unit == NATS else "vectors-differ"
        raise Violation(f"{fault}: {size}\ngot    {got}\nwanted {wanted}", code=code, size=gap, unit=unit)
