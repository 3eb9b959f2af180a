"""Warm answers against the numpy forward pass, so that a build that is consistently wrong fails too."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import assert_reused, assert_same_prediction, given, prose
from pinproof.checks.probes import filler

pytestmark = pytest.mark.needs("probe")

SMALL = {"flash_attention": False, "batch": 32, "context": 256}
SETUPS = {
    "f32": ("attention", {}),
    "f16_small_batch_no_flash": ("attention-f16", SMALL),
    "q8_0_quantized_kv": ("attention-q8_0", {"flash_attention": True, "kv_type": "q8_0"}),
    "q4_k_m": ("attention-q4_k_m", {}),
}
MORE_SETUPS = {
    "f32_flash": ("attention", {"flash_attention": True}),
    "f32_no_flash": ("attention", {"flash_attention": False}),
    "f16": ("attention-f16", {}),
    "q8_0": ("attention-q8_0", {}),
    "q4_k_m_no_flash": ("attention-q4_k_m", {"flash_attention": False}),
}


def assert_resumes_as_the_reference(server, prompt, cached, max_tokens=6):
    server.cold(prompt[:cached], 1)
    warm = server.complete(prompt, max_tokens)

    assert_reused(warm, at_least=cached, at_most=cached + 1)
    expected = server.model.reference.predict(prompt, max_tokens)
    assert_same_prediction(warm, reference=expected, tolerance=server.tolerance)


@pytest.mark.parametrize("setup", [*SETUPS, *(pytest.param(name, marks=pytest.mark.thorough) for name in MORE_SETUPS)])
@given(3, first=prose(3, 14), second=prose(1, 14))
def test_warm_answer_is_the_reference(engine, setup, first, second):
    """Tokens and logprobs after a cache hit are those that numpy computes from the same weights."""
    probe, options = (SETUPS | MORE_SETUPS)[setup]
    server = engine.server(probe, **options)
    start = server.tokenize(first, start=True)

    assert_resumes_as_the_reference(server, start + server.tokenize(f" {second}"), cached=len(start))


@given(8, cached=st.sampled_from([15, 16, 17, 31, 32, 33]), added=st.sampled_from([1, 15, 16, 17, 32, 33, 65]))
def test_batch_boundaries_change_nothing(engine, cached, added):
    """A prompt gives the right logprobs wherever its cached part ends, even at a batch or micro-batch boundary."""
    server = engine.server("attention-f16", **SMALL)

    assert_resumes_as_the_reference(server, filler(server, cached + added), cached, max_tokens=3)


def test_end_of_the_context_changes_nothing(engine):
    """At the last positions of the context, the server gives the answer that numpy computes from the same weights."""
    server = engine.server("attention-f16", **SMALL)

    assert_resumes_as_the_reference(server, filler(server, server.context_size - 8), server.context_size - 40)


def test_long_prompt_is_the_reference(probe_server):
    """A prompt that spans several micro-batches gives the answer that numpy computes from the same weights."""
    assert_resumes_as_the_reference(probe_server, filler(probe_server, 1100), cached=1030, max_tokens=3)


@pytest.mark.slow
def test_trace_of_114596_tokens(engine, evidence):
    """A conversation of 114,596 tokens keeps its cache, and ends in the answer that numpy computes."""
    server = engine.server("long", context=115_200)
    whole, before = filler(server, 114_596), 0
    for length in (392, 36_907, 67_332, 114_500, 114_596):
        warm = server.complete(whole[:length], 1, timeout=3600, cache_prompt=bool(before))
        evidence.setdefault("cache_trace", []).append([length, warm.cached_tokens])
        assert_reused(warm, at_least=before, at_most=before + bool(before))
        before = length

    assert_same_prediction(warm, reference=server.model.reference.predict(whole, 1), tolerance=server.tolerance)
