"""Every distance between what two runs computed. All are in nats, but for that of embeddings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

Token = TypeVar("Token", int, str)
LIKELIEST = 3  # further down, real models' logprobs are much noisier


def largest(gaps: Iterable[float]) -> float:
    """A NaN is further than anything, where `max` would lose it."""
    return max((math.inf if math.isnan(gap) else gap for gap in gaps), default=0.0)


def token_gap(actual: Mapping[Token, float], token: Token, logprob: float) -> float:
    """How far `actual` is from giving a token that logprob. One that it lacks is at most as likely as its last."""
    if token in actual:
        return largest([abs(actual[token] - logprob)])
    return largest([0.0, logprob - min(actual.values())]) if actual else math.inf


def likeliest(step: Mapping[Token, float], count: int = LIKELIEST) -> list[Token]:
    return sorted(step, key=lambda token: -step[token])[:count]


def step_gap(actual: Mapping[Token, float], expected: Mapping[Token, float], among: int = LIKELIEST) -> float:
    """The largest gap among the tokens that `expected` finds likeliest."""
    return largest(token_gap(actual, token, expected[token]) for token in likeliest(expected, among))


def generation_gap(actual: Sequence[Mapping[int, float]], expected: Sequence[Mapping[int, float]], among: int) -> float:
    """The largest gap up to the step at which the two choose different tokens."""
    if len(actual) != len(expected) or not all(actual):
        return math.inf
    gaps = []
    for got, wanted in zip(actual, expected, strict=True):
        # Two flat lists that share no token would otherwise be close.
        gaps += [step_gap(got, wanted, among), float(not got.keys() & wanted.keys())]
        if next(iter(got)) != next(iter(wanted)):
            break
    return largest(gaps)


def log_odds(probability: float) -> float:
    bounded = min(max(probability, 1e-12), 1 - 1e-12)
    return math.log(bounded / (1 - bounded))


def answer_gap(kind: str, first: Sequence[float], second: Sequence[float]) -> float:
    """Of two answers to a question, as log-odds, so that one tolerance serves tokens too. A score's are differences."""
    pairs = list(zip(first, second, strict=True))
    if kind == "score":
        return largest(2 * abs(one - other) for one, other in pairs)
    return largest(abs(log_odds(one) - log_odds(other)) for one, other in pairs) / (2 if kind == "choice" else 1)


def component_gap(actual: Mapping[int, Any], expected: Mapping[int, Any]) -> float:
    """Of two embeddings, in the dimensions that `expected` has."""
    return largest(abs(actual.get(index, math.inf) - value) for index, value in expected.items())


def vector_gap(actual: Sequence[float], expected: Sequence[float]) -> float:
    """As a share of the expected vector's length."""
    return math.dist(actual, expected) / max(math.hypot(*expected), 1e-9) if len(actual) == len(expected) else math.inf
