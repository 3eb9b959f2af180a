"""On an append-only trace only the new tokens are evaluated, and the answer is the cold one."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import assert_reused, assert_same_prediction, given, prose, steps_of
from pinproof.checks.judges import common_prefix
from pinproof.checks.replies import read_completion

GOLDEN_TURNS = ["The ferry left. ", "Was it luck? ", "Nobody knew. "]
# Chosen so that every step has a wide margin.
GOLDEN_OPENINGS = {"attention": "Log 53. ", "hybrid": "Log 123. ", "sliding": "Log 53. "}


@pytest.mark.models("attention", "hybrid", "sliding")
@given(3, turns=st.lists(prose(2, 8), min_size=3, max_size=5))
def test_cache_n_grows(engine, model, fresh_text, evidence, turns):
    """When a prompt extends the last prompt and its reply, `cache_n` covers all that the server has already seen."""
    server = engine.server(model)
    prompt, seen, trace = server.tokenize(fresh_text(), start=True), 0, []
    for turn in turns:
        prompt = prompt + server.tokenize(f" {turn}")
        warm = server.complete(prompt, 5)
        trace.append((prompt, warm))
        evidence["cache_trace"] = [[reply.prompt_tokens, reply.cached_tokens] for _, reply in trace]
        if seen:  # the last token of a reply is sampled, and need not be evaluated
            assert_reused(warm, at_least=seen - 1, at_most=seen)
        prompt = prompt + warm.tokens
        seen = len(prompt)

    for prompt, warm in trace:
        assert_same_prediction(warm, reference=server.cold(prompt, 5))


@pytest.mark.needs("cut-back")
@pytest.mark.models("attention")
@given(3, lines=st.lists(prose(2, 8), min_size=3, max_size=5))
def test_closing_cue_costs_only_itself(engine, model, fresh_text, lines):
    """When prompts grow before a fixed ending, `cache_n` is the number of leading tokens that they share."""
    server, start = engine.server(model), fresh_text()
    prompts = [start + "\n".join(lines[: count + 1]) + "\n=> Next:" for count in range(len(lines))]
    replies = [server.complete(prompt, 4) for prompt in prompts]

    for before, prompt, warm in zip(prompts, prompts[1:], replies[1:], strict=False):
        shared = common_prefix(server.tokenize(before, start=True), server.tokenize(prompt, start=True))
        assert_reused(warm, at_least=shared, at_most=shared)
        assert_same_prediction(warm, reference=server.cold(prompt, 4))


@pytest.mark.models("attention", "hybrid")
def test_cache_prompt_false_reuses_nothing(engine, model, fresh_text):
    """`cache_prompt: false` evaluates the whole prompt, although the cache holds nearly all of it."""
    server = engine.server(model)
    prompt = server.tokenize(fresh_text() + "The harbour was quiet", start=True)
    longer = prompt + server.complete(prompt, 1).tokens + server.tokenize(" that morning")
    warm = server.complete(longer, 1)
    assert_reused(warm, at_least=len(prompt), at_most=len(prompt) + 1)

    cold = server.complete(longer + warm.tokens + server.tokenize(" too"), 1, cache_prompt=False)

    assert_reused(cold, at_least=0, at_most=0)


@pytest.mark.needs("launch")
@pytest.mark.models("attention")
def test_cache_is_on_by_default(engine, model, fresh_text):
    """A request that does not set `cache_prompt` reuses the cache."""
    server = engine.server(model)
    prompt = server.tokenize(fresh_text() + "The harbour was quiet", start=True)
    request = server.request(prompt + server.complete(prompt, 1).tokens + server.tokenize(" that morning"), 1)
    del request["cache_prompt"]

    warm = read_completion(server.translated(server.endpoint.post("/completion", request)))

    assert_reused(warm, at_least=len(prompt), at_most=len(prompt) + 1)


@pytest.mark.needs("probe")
@pytest.mark.parametrize("probe", ["attention", "hybrid", "sliding"])
def test_golden_conversation(engine, probe, golden):
    """A fixed conversation gives the tokens, logprob margins and cache counts that pinproof has stored."""
    server, trace = engine.server(probe), []
    prompt = server.tokenize(GOLDEN_OPENINGS[probe], start=True)
    for index, turn in enumerate(GOLDEN_TURNS):
        prompt += server.tokenize(turn)
        reply = server.complete(prompt, 4, cache_prompt=index > 0)
        trace.append({"prompt_tokens": reply.prompt_tokens, "cache_n": reply.cached_tokens, **steps_of(reply)})
        prompt += reply.tokens

    golden(f"cache-{probe}", trace, tolerance=2 * server.tolerance)
