"""Seeded choices that cover on purpose.

They come from `random`, whose stream is fixed. Hypothesis draws other values as it or our source changes, and two
reports could then not be compared.
"""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import covertable
import pytest

T = TypeVar("T")


def turns(count: int) -> pytest.MarkDecorator:
    """Gives a check a `turn`. The default profile has the first, and the thorough one draws again for the others."""
    cases = [pytest.param(turn, marks=[pytest.mark.thorough] * bool(turn)) for turn in range(count)]
    return pytest.mark.parametrize("turn", cases)


def seeded(*parts: object) -> random.Random:
    return random.Random(" ".join(map(str, parts)))


class Deck(Generic[T]):
    """Deals each card once before any is dealt again."""

    def __init__(self, cards: Iterable[T], draw: random.Random) -> None:
        self._cards, self._draw = list(cards), draw
        self._left: list[T] = []

    def deal(self, fits: Callable[[T], object] = lambda card: True) -> T:
        if not any(map(fits, self._left)):
            self._left += self._draw.sample(self._cards, len(self._cards))
        return self._left.pop(next(index for index, card in enumerate(self._left) if fits(card)))


def all_pairs(factors: Mapping[str, Sequence[Any]], draw: random.Random) -> list[dict[str, Any]]:
    """Few rows, in which each value meets each value of every other factor."""
    indexes = {name: list(range(len(values))) for name, values in factors.items()}
    rows = covertable.make(indexes, salt=str(draw.getrandbits(32)))
    return [{name: values[row[name]] for name, values in factors.items()} for row in rows]
