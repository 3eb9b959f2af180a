"""What a model generated, and whether two generations differ by rounding or by a fault."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import NATS, TOKENS, Inconclusive, Violation
from pinproof.oracles.distances import likeliest, token_gap

CANDIDATES = 8
FREE_TIES = 2
MAX_TIE_SHARE = 0.15
LOGPROBS_DIFFER = "logprobs-differ"


@dataclass
class Prediction:
    tokens: list[int]
    candidates: list[dict[int, float]]  # for each token, the logprobs of the likeliest ones; empty if not asked for
    text: str
    stop: str  # eos, limit or word
    prompt_tokens: int
    generated: int  # the count that the engine reports
    source: str = "the reference"
    tolerance: float = 0.0  # in nats: how far sound engines differ on this model
    # The same request with these tokens added to the prompt and taken off the limit.
    resume: "Callable[[list[int]], Prediction] | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Tie:
    index: int
    expected: int
    actual: int
    margin: float


@dataclass
class Comparison:
    compared: int = 0
    ties: list[Tie] = field(default_factory=list)
    noise: float = 0.0  # the largest logprob difference seen


def common_prefix(first: Sequence[Any], second: Sequence[Any]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


def compare(actual: Prediction, reference: Prediction, tolerance: float) -> Comparison:
    """Raise unless `actual` is `reference` but for ties. After a tie, feed the reference's token and go on."""
    if not reference.tokens:
        raise Inconclusive(f"{reference.source} generated no token, so there is nothing to compare")
    result, start, resume = Comparison(), 0, actual.resume
    while True:
        if actual.generated != len(actual.tokens):
            raise Violation(
                f"the reply counts {actual.generated} generated tokens but holds {len(actual.tokens)}",
                code="tokens-miscounted",
            )
        if actual.prompt_tokens != reference.prompt_tokens + start:
            expected = reference.prompt_tokens + start
            raise Violation(
                f"the reply counts {actual.prompt_tokens} prompt tokens, but the prompt has {expected}",
                code="prompt-miscounted",
                size=actual.prompt_tokens - expected,
                unit=TOKENS,
            )
        agreed = common_prefix(actual.tokens, reference.tokens[start:])
        index = start + agreed
        parted = agreed < len(actual.tokens) and index < len(reference.tokens)
        tie = _judge_divergence(actual, reference, start, index, tolerance) if parted else None
        result.noise = max(result.noise, _compare_logprobs(actual, reference, start, agreed + parted, tolerance))
        result.compared = index + parted
        if tie is None:
            _compare_ends(actual, reference, start)
            break
        result.ties.append(tie)
        start = index + 1
        if start == len(reference.tokens):
            break
        if resume is None:
            raise Inconclusive(f"token {index} is a tie, and this request cannot be resumed after it")
        actual = resume(reference.tokens[:start])
    if len(result.ties) > max(FREE_TIES, MAX_TIE_SHARE * result.compared):
        raise Inconclusive(f"{len(result.ties)} of {result.compared} tokens were ties: too many to verify anything")
    return result


def _judge_divergence(actual: Prediction, reference: Prediction, start: int, index: int, tolerance: float) -> Tie:
    expected, got = reference.tokens[index], actual.tokens[index - start]
    logprobs = reference.candidates[index] if index < len(reference.candidates) else {}
    margin: float | None
    if expected in logprobs and got in logprobs:
        margin = logprobs[expected] - logprobs[got]
        if abs(margin) < tolerance:
            return Tie(index, expected, got, margin)
        lead = f"a lead of {margin:.3f} nats"
    elif expected in logprobs:
        margin = logprobs[expected] - min(logprobs.values())
        if margin < tolerance:
            raise Inconclusive(f"at token {index} all of {reference.source}'s candidates tie")
        lead = f"a lead of over {margin:.3f} nats"
    else:
        margin, lead = None, "no logprobs that would show a tie"
    raise Violation(
        f"token {index} is {got}, but {reference.source} chose {expected} with {lead} (a tie is under {tolerance:g})",
        _token_diff(actual, reference, start, index),
        code=LOGPROBS_DIFFER,
        size=margin,
        unit=NATS,
    )


def _compare_logprobs(actual: Prediction, reference: Prediction, start: int, count: int, tolerance: float) -> float:
    worst = 0.0
    steps = zip(actual.candidates[:count], reference.candidates[start:], strict=False)
    for index, (got, expected) in enumerate(steps, start):
        for token in likeliest(expected) if got else ():
            if (gap := token_gap(got, token, expected[token])) > tolerance:
                found = f"{got[token]:.3f}" if token in got else f"under {min(got.values()):.3f}"
                raise Violation(
                    f"at token {index} the logprob of {token} is {found}, but {reference.source} has "
                    f"{expected[token]:.3f} (rounding is under {tolerance:g})",
                    _token_diff(actual, reference, start, index),
                    code=LOGPROBS_DIFFER,
                    size=gap,
                    unit=NATS,
                )
            worst = max(worst, gap)
    return worst


def _compare_ends(actual: Prediction, reference: Prediction, start: int) -> None:
    length = start + len(actual.tokens)
    if length != len(reference.tokens) or actual.stop != reference.stop:
        raise Violation(
            f"it stopped after {length} tokens ({actual.stop}), but {reference.source} stopped after "
            f"{len(reference.tokens)} ({reference.stop})",
            _token_diff(actual, reference, start, min(length, len(reference.tokens))),
            code=f"ends-differ: {actual.stop} for {reference.stop}",
        )
    if not start and actual.text != reference.text:
        raise Violation(
            f"the tokens agree, but the text is {actual.text!r}; {reference.source} has {reference.text!r}",
            code="text-differs",
        )


def leads(prediction: Prediction) -> list[float]:
    """At each step, how far the likeliest token is ahead of the next."""
    ranked = [sorted(step.values(), reverse=True) for step in prediction.candidates]
    return [values[0] - values[1] if len(values) > 1 else 0.0 for values in ranked]


def _token_diff(actual: Prediction, reference: Prediction, start: int, index: int) -> dict[str, Any]:
    margins = [round(lead, 3) if math.isfinite(lead) else 0.0 for lead in leads(reference)]
    tokens = reference.tokens[:start] + actual.tokens
    return {"token_diff": {"index": index, "expected": reference.tokens, "actual": tokens, "margins": margins}}
