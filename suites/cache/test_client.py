"""The cache, as the LLMOS client uses and reports it."""

from itertools import pairwise

import pytest
from hypothesis import strategies as st

from pinproof.checks import Pcb, Unsupported, engaged, expect, given, prose, want
from pinproof.checks.judges import common_prefix
from pinproof.errors import TOKENS

META = ("prompt_tokens", "eval_tokens", "eval_ms", "load_ms", "cache_n", "truncated", "ctx_used_frac")


def shared_tokens(server, *requests):
    return common_prefix(*(server.tokenize(request["prompt"], start=True) for request in requests))


@pytest.mark.needs("cut-back")
@pytest.mark.models("scripted")
@given(2, results=st.lists(prose(1, 6), min_size=3, max_size=4))
def test_cache_n_grows_with_the_trace(llmos, engine, model, fresh_text, results):
    """At each step the LLMOS client reports a larger `cache_n`, which covers all that is unchanged in its prompt."""
    server = engine.server(model)
    rig, pcb, steps = llmos(server, num_predict=8, max_retries=0), Pcb(fresh_text()), []
    for result in results:
        pcb.append(result)
        steps.append(rig.step(pcb))

    for before, step in pairwise(steps):
        shared, reported = shared_tokens(server, before.requests[0], step.requests[0]), step.meta.get("cache_n")
        assert reported is not None, "last_meta has no cache_n"
        expect(
            reported >= shared,
            f"cache_n is {reported}, but the two prompts share {shared} tokens",
            "cache-not-reused",
            shared - reported,
            TOKENS,
        )
        assert reported > before.meta["cache_n"], f"cache_n went from {before.meta['cache_n']} to {reported}"
        assert shared >= before.meta["prompt_tokens"] - 40, f"the trace is not append-only: {shared} tokens are shared"


def test_meta_reaches_the_caller(llmos, server):
    """The LLMOS client's `last_meta` has every figure of the step, with the server's own values."""
    step = llmos(server, num_predict=4).step(Pcb("count the nets"))

    assert not (missing := [key for key in META if key not in step.meta]), f"last_meta lacks {', '.join(missing)}"
    reported = step.meta["prompt_tokens"], step.meta["eval_tokens"]
    sent = step.replies[-1]["tokens_evaluated"], step.replies[-1]["tokens_predicted"]
    assert reported == sent, f"last_meta counts {reported} tokens, but the server counted {sent}"


def test_retry_keeps_the_cache(llmos, scripted_server):
    """When the LLMOS client retries, it appends its correction, so the server evaluates only that correction."""
    step = llmos(scripted_server).step(Pcb(want("prose")))
    if len(step.requests) < 2:
        raise Unsupported("the client needed no retry")

    shared, first = shared_tokens(scripted_server, *step.requests[:2]), step.replies[0]["tokens_evaluated"]
    assert shared >= first - 40, f"the retry shares only {shared} of the first prompt's {first} tokens"


def test_cache_prompt_false_is_passed_on(llmos, server):
    """An LLMOS client that is made with `cache_prompt=False` reuses nothing from the cache."""
    pcb, options = Pcb("count the nets"), {"num_predict": 4, "max_retries": 0}
    engaged(llmos(server, **options).step(pcb).replies[0], "the server did not answer")

    reply = llmos(server, cache_prompt=False, **options).step(pcb).replies[0]

    reused = reply["tokens_evaluated"] - reply["timings"]["prompt_n"]
    assert reused == 0, f"cache_prompt is false, yet {reused} tokens were reused"
