"""The assertions that checks share. Each names the first difference, both sides and the tolerance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pinproof.errors import NATS, TOKENS, Inconclusive, Refused, Unsupported, Violation
from pinproof.oracles import systemone
from pinproof.oracles.distances import answer_gap
from pinproof.oracles.prediction import Comparison, Prediction, compare
from pinproof.servers.clients import trial
from pinproof.servers.clients.ik import Generation
from pinproof.servers.clients.llama import Completion
from pinproof.servers.clients.systemone import Judgement
from pinproof.servers.targets.tolerance import Noise


def engaged(condition: object, otherwise: str) -> None:
    """A precondition of the comparison. If it is false nothing was verified: the outcome is `error`, not `failed`."""
    if not condition:
        raise Inconclusive(otherwise)


def expect(condition: object, otherwise: str, code: str, size: float | None = None, unit: str = "") -> None:
    """An `assert` whose failure has a code of its own, and perhaps a size: how far off the value is."""
    __tracebackhide__ = True
    if not condition:
        raise Violation(otherwise, code=code, size=size, unit=unit)


def assert_status(status: int, wanted: int, more: str = "") -> None:
    __tracebackhide__ = True
    expect(status == wanted, f"the status is {status}, not {wanted}{more}", f"status-{status}")


def assert_same_prediction(actual: Prediction, *, reference: Prediction, tolerance: float | None = None) -> Comparison:
    """Tokens, logprobs, length, stop reason and counts agree. A parting at a near-tie is noted as rounding."""
    __tracebackhide__ = True
    result = compare(actual, reference, reference.tolerance if tolerance is None else tolerance)
    trial.current().note_noise(max([result.noise, *(abs(tie.margin) for tie in result.ties)]))
    for tie in result.ties:
        trial.current().note_rounding(
            f"token {tie.index} is {tie.actual}, not {tie.expected}, at a margin of {tie.margin:.4f} nats"
        )
    return result


@contextmanager
def assert_refused(what: str, *, status: int | range, saying: str = "") -> Iterator[None]:
    """The request in the block gets that status, with a message that matches `saying`."""
    __tracebackhide__ = True
    try:
        yield
    except Refused as refusal:
        if refusal.status not in (status if isinstance(status, range) else [status]):
            raise Violation(f"{what} got the wrong status: {refusal}", code=f"status-{refusal.status}") from None
        if not re.search(saying, str(refusal.body)):
            raise Violation(
                f"{what} got an error that does not name the cause: {refusal}", code="cause-not-named"
            ) from None
    else:
        raise Violation(f"{what} got an answer, not an error", code="not-refused")


@contextmanager
def or_400() -> Iterator[None]:
    """The block's assertions hold, or else its request is refused with 400: both are right."""
    __tracebackhide__ = True
    try:
        yield
    except Refused as refusal:
        if refusal.status != 400:
            raise


@contextmanager
def unless_refused(status: int = 400) -> Iterator[None]:
    """A build that refuses the block's request lacks the feature. `diff` still shows when one starts to."""
    try:
        yield
    except Refused as refusal:
        if refusal.status != status:
            raise
        raise Unsupported(f"this build refuses the request: {refusal}") from None


def assert_reused(completion: Completion, *, at_least: int, at_most: int) -> None:
    """The cache covered that many prompt tokens, and exactly the rest was evaluated."""
    __tracebackhide__ = True
    cached, total = completion.cached_tokens, completion.prompt_tokens
    lost = f"cache_n is {cached}, but {at_least} of the {total} prompt tokens were already in the cache"
    expect(cached >= at_least, lost, "cache-not-reused", at_least - cached, TOKENS)
    stale = f"cache_n is {cached}, but only {at_most} of the {total} prompt tokens could be reused"
    expect(cached <= at_most, stale, "cache-overused", cached - at_most, TOKENS)
    if cached + completion.evaluated_tokens != total:
        raise Violation(
            f"cache_n is {cached} of {total} prompt tokens, yet {completion.evaluated_tokens} were evaluated",
            code="cache-miscounted",
            size=cached + completion.evaluated_tokens - total,
            unit=TOKENS,
        )


def assert_drafts_went_both_ways(runs: Sequence[Completion | Generation]) -> None:
    """Speculation ran, and both of its paths: a draft kept, and a draft rolled back."""
    __tracebackhide__ = True
    accepted, rejected = sum(run.accepted_drafts for run in runs), sum(run.rejected_drafts for run in runs)
    if not accepted:
        raise Violation(
            f"speculation is on, but no draft was accepted ({rejected} were made)", code="no-draft-accepted"
        )
    engaged(rejected, f"all {accepted} drafts were accepted, so nothing was rolled back")


def assert_same_answers(
    actual: Judgement, *, reference: Judgement | Mapping[str, Sequence[float]], source: str
) -> None:
    """Each question that both have gets the same probabilities. `source` names the reference in the message."""
    __tracebackhide__ = True
    expected: Mapping[str, Any] = (
        reference
        if isinstance(reference, Mapping)
        else {name: systemone.probabilities(answer) for name, answer in reference.answers.items()}
    )
    engaged(shared := [name for name in actual.answers if name in expected], "the two requests share no question")
    for name in shared:
        got = systemone.probabilities(actual.answers[name])
        gap = answer_gap(actual.answers[name]["type"], got, expected[name])
        if not gap <= actual.tolerance:
            shown = [", ".join(f"{value:.4f}" for value in values) for values in (got, expected[name])]
            raise Violation(
                f"question {name!r} gets {shown[0]}, but {shown[1]} {source}: "
                f"{gap:.3f} nats apart (rounding is under {actual.tolerance:g})",
                code="answers-differ",
                size=gap,
                unit=NATS,
            )
        trial.current().note_noise(gap)


def assert_noise_is_explained(noise: Noise) -> None:
    __tracebackhide__ = True
    if noise.nats > noise.precision.explained:
        raise Violation(
            f"logprobs in a batch and one by one are {noise.nats:.3f} nats apart, "
            f"but a precision of {noise.precision.name} explains {noise.precision.explained:g}",
            code="too-noisy",
            size=noise.nats,
            unit=NATS,
        )
