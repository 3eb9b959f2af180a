"""The crate's MTP glue is token-identical to an argmax loop over llama_decode."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import assert_drafts_went_both_ways, assert_same_prediction, engaged, given, prose, steps_of, want
from pinproof.checks.probes import GOLDEN_MTP_PROMPT

both_kinds = pytest.mark.models("hybrid", "attention_mtp", thorough=("hybrid-q8_0", "attention_mtp-q4_k_m"))
STORY = "The ferry left a quiet harbour before dawn, while seven old sailors counted their nets"


@pytest.fixture
def driver(ik, model):
    """A driver that has been shown to accept and to reject drafts."""
    driver = ik.driver(model)
    assert_drafts_went_both_ways([driver.generate(driver.tokenize(STORY), 32, {"n_max": 3})])
    return driver


def assert_identical(driver, prompt, max_tokens, n_max=3, **sizes):
    drafted = driver.generate(prompt, max_tokens, {"n_max": n_max}, **sizes)
    assert_same_prediction(drafted, reference=driver.generate(prompt, max_tokens))
    return drafted


@pytest.mark.needs("next-n")
@both_kinds
@given(8, text=prose(), limit=st.integers(1, 64), n_max=st.sampled_from([3, 1, 2, 8]))
def test_output_is_greedy(driver, text, limit, n_max):
    """MTP gives the same tokens as greedy decoding, at any draft length and token limit."""
    assert_identical(driver, driver.tokenize(text), limit, n_max)


@pytest.mark.needs("next-n")
@both_kinds
def test_prompt_longer_than_a_batch_changes_nothing(driver):
    """MTP gives the tokens of greedy decoding even when the prompt or a draft is longer than one batch."""
    prompt = driver.tokenize(STORY * 3)
    for length in (16, 17, 33, 48):
        drafted = assert_identical(driver, prompt[:length], 48, n_max=24, n_batch=16)

        assert max(drafted.accepted) < 16, f"{max(drafted.accepted)} drafts were accepted in a batch of 16"


@pytest.mark.needs("next-n")
@both_kinds
def test_generation_fills_the_context(driver):
    """Drafts are clamped near the end of the context, so that its last position is reached."""
    prompt = driver.tokenize(STORY * 20)[:200]

    drafted = assert_identical(driver, prompt, 56, n_max=8, n_ctx=256)

    engaged(len(drafted.tokens) == 56, "the model stopped before the context was full")


@pytest.mark.needs("probe")
@pytest.mark.parametrize("probe", ["hybrid", "attention_mtp"])
def test_end_token_cuts_a_draft(ik, probe):
    """Nothing that was accepted after the end token reaches the caller."""
    driver = ik.driver(probe)
    for n_max in (2, 8):
        drafted = assert_identical(driver, driver.tokenize(want("count")), 32, n_max)

        engaged(drafted.stop == "eos" and drafted.accepted_drafts, "no draft ran into the end token")


@pytest.mark.needs("probe")
@given(4, text=prose(4, 20))
def test_greedy_is_the_reference(ik, text):
    """ik's greedy tokens and logprobs are those of an independent computation in numpy."""
    driver = ik.driver("attention", mtp=False)
    prompt = driver.tokenize(text)

    expected = driver.model.reference.predict(prompt, 12)
    assert_same_prediction(driver.generate(prompt, 12), reference=expected, tolerance=driver.tolerance)


@pytest.mark.needs("probe")
def test_golden_mtp(ik, golden):
    """MTP gives the stored tokens, which llama-server gives too."""
    driver = ik.driver("hybrid")
    prompt = driver.tokenize(GOLDEN_MTP_PROMPT)
    drafted = driver.generate(prompt, 16, {"n_max": 3})
    assert_drafts_went_both_ways([drafted])

    golden("mtp-hybrid", steps_of(drafted, driver.generate(prompt, 16)), tolerance=2 * driver.tolerance)
