"""Speed as ratios within one run. Nothing here asserts a time; `pinproof diff` has the gate."""

import pytest

from pinproof.checks.speed import decoding, generation, judging, step


def acceptance(run):
    return run.accepted_drafts / (run.accepted_drafts + run.rejected_drafts)


@pytest.mark.parametrize("tokens", [128, 512, 1536])
def test_warm_step_over_cold(engine, bench, tokens):
    """A step on a cached conversation runs, and is timed against the same step with no cache."""
    bench(step(engine, tokens, warm=True), over=step(engine, tokens, warm=False))


@pytest.mark.parametrize("mode", ["eager", "lazy"])
def test_grammar_over_none(engine, bench, mode):
    """Generation with a grammar runs, and is timed against generation without one."""
    bench(generation(engine, mode), over=generation(engine))


def test_server_mtp_over_greedy(engine, bench):
    """MTP in llama-server runs, and is timed against plain greedy decoding."""
    bench(mtp := decoding(engine, mtp=True), over=decoding(engine, mtp=False), acceptance=acceptance(mtp()))


def test_driver_mtp_over_greedy(ik, bench):
    """MTP through the ik crate runs, and is timed against plain greedy decoding."""
    bench(mtp := decoding(ik, mtp=True), over=decoding(ik, mtp=False), acceptance=acceptance(mtp()))


def test_five_questions_over_one(jev, bench):
    """A /v1/systemone request with five questions is answered, and is timed against a request with one."""
    bench(judging(jev, 5), over=judging(jev, 1))


def test_second_client_over_one(jev, bench):
    """Two /v1/systemone clients are served at once, and are timed against a single client."""
    bench(judging(jev, 5, clients=2), over=judging(jev, 5))
