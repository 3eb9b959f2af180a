"""The crate's calls for a caller who chooses each token, feeds the prompt in chunks, or saves its state."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import assert_drafts_went_both_ways, assert_same_prediction, expect, given, prose

pytestmark = [pytest.mark.needs("next-n"), pytest.mark.models("hybrid", "attention_mtp")]
STORY = "The ferry left a quiet harbour before dawn, while seven old sailors counted their nets"
MTP = {"n_max": 3}


@pytest.fixture
def driver(ik, model):
    """A driver that has been shown to accept and to reject drafts through `mtp_draft` and `mtp_commit`."""
    driver = ik.driver(model)
    assert_drafts_went_both_ways([driver.drive(driver.tokenize(STORY), 32, mtp=MTP)])
    return driver


def assert_same_drafts(actual, reference, how):
    """Verifying hides a wrong draft from the output, so the first drafts are compared too."""
    assert_same_prediction(actual, reference=reference)
    got, wanted = actual.drafts[:4], reference.drafts[:4]
    expect(got == wanted, f"{how}, the drafts are {got}, and not {wanted}", "drafts-differ")


@given(4, text=prose(), limit=st.integers(1, 48), n_max=st.sampled_from([3, 1, 8]))
def test_draft_and_commit_give_greedy(driver, text, limit, n_max):
    """When the caller verifies each draft, `mtp_commit` rolls the cache back to what was kept."""
    prompt = driver.tokenize(text)

    assert_same_prediction(driver.drive(prompt, limit, mtp={"n_max": n_max}), reference=driver.generate(prompt, limit))


def test_drafts_under_a_grammar_give_its_greedy_tokens(driver):
    """MTP under a grammar writes what greedy decoding writes under that grammar."""
    prompt, grammar = driver.tokenize(STORY), "root ::= [!-m]{40}"
    constrained = driver.drive(prompt, 32, grammar=grammar)
    expect(constrained.tokens != driver.generate(prompt, 32).tokens, "the grammar changed nothing", "grammar-ignored")

    drafted = driver.drive(prompt, 32, mtp=MTP, grammar=grammar)

    assert_drafts_went_both_ways([drafted])
    assert_same_prediction(drafted, reference=constrained)


@pytest.mark.parametrize("chunk", [7, 32])
def test_prompt_in_chunks_is_the_whole_prompt(driver, chunk):
    """A prompt that is fed in chunks through `mtp_warm` gives the same output as one that `mtp_begin` takes whole."""
    prompt = driver.tokenize(STORY)

    chunked = driver.drive(prompt, 24, mtp=MTP, chunk=chunk)

    assert_same_drafts(chunked, driver.drive(prompt, 24, mtp=MTP), f"in chunks of {chunk}")


def test_restored_prefix_gives_the_cold_answer(driver):
    """A saved state that is restored in a new context gives the same output as evaluating its prompt there."""
    prompt = driver.tokenize(STORY)

    restored = driver.drive(prompt, 24, mtp=MTP, chunk=32, restore=64)

    assert_same_drafts(restored, driver.drive(prompt, 24, mtp=MTP, chunk=32), "after a restore")
