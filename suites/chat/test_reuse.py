"""What a chat does to the cache: it drops old messages, and it asks for another reply to the same prompt."""

import random

import pytest

from pinproof.checks import assert_reused, assert_same_prediction, engaged, expect
from pinproof.checks.judges import step_gap
from pinproof.errors import NATS

pytestmark = pytest.mark.needs("probe", "launch")


def letters(count, seed):
    return random.Random(seed).choices(range(0x21, 0x7F), k=count)


def test_cache_reuse_keeps_what_follows_a_cut(engine, fresh_text):
    """With `--cache-reuse`, the text after a dropped message is not evaluated again, and the answer is unchanged.

    The probe has one layer, so what it caches for a token does not depend on the dropped text.
    """
    server = engine.server("long", flags=("--cache-reuse", "16"))
    start, dropped, rest, end = (letters(count, fresh_text()) for count in (40, 50, 120, 8))
    dropped[0] = rest[0] ^ 1
    server.cold(start + dropped + rest, 1)

    warm = server.complete(start + rest + end, 6)

    assert_reused(warm, at_least=159, at_most=160)
    assert_same_prediction(warm, reference=server.cold(start + rest + end, 6))


def test_regeneration_on_a_sliding_window(engine, fresh_text):
    """After a reply longer than the sliding window, the same prompt reuses the cache and gets the same answer."""
    server = engine.server("sliding", flags=("-ub", "64"))
    prompt = letters(1381, fresh_text())
    first = server.complete(prompt, 300, ignore_eos=True)
    assert first.generated == 300, f"300 tokens were asked for, and {first.generated} generated"

    again = server.complete(prompt, 1, ignore_eos=True)

    assert_reused(again, at_least=len(prompt) - 3 * 64, at_most=len(prompt))
    engaged(first.candidates and again.candidates, "the server gives no probabilities")
    gap = step_gap(again.candidates[0], first.candidates[0], among=1)
    expect(
        gap <= server.tolerance, f"the logprob of the first token moves by {gap:.3f} nats", "logprobs-differ", gap, NATS
    )
