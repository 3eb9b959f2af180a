"""Pooling, and whether two embeddings are the same."""

from typing import Any

import numpy as np

from pinproof.errors import Violation

# Of the reference's length. A half-precision cache costs under 0.005; another text or pooling is over 0.2 away.
TOLERANCE = 0.03


def pooled(states: Any, pooling: str) -> Any:
    return {"none": states, "mean": states.mean(axis=0), "cls": states[0], "last": states[-1]}[pooling]


def normalised(vector: Any, order: int = 2) -> Any:
    return vector / np.linalg.norm(vector, order)


def assert_same_vector(actual: Any, *, reference: Any, what: str) -> None:
    """Rows are compared one by one."""
    __tracebackhide__ = True
    try:
        got = np.asarray(actual, float)
    except (TypeError, ValueError):
        raise Violation(f"{what} is not made of numbers: {actual!r:.100}", code="wrong-shape") from None
    if got.shape != reference.shape:
        raise Violation(f"{what} has the shape {got.shape}, not {reference.shape}", code="vector-shape")
    gap = np.max(np.linalg.norm(got - reference, axis=-1) / np.linalg.norm(reference, axis=-1))
    if not gap <= TOLERANCE:
        said = f"{what} is {gap:.3f} of its length away from the reference (rounding is under {TOLERANCE})"
        raise Violation(said, code="vectors-differ", size=gap, unit="lengths")
