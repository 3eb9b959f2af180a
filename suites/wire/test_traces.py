"""Your recorded traffic, replayed."""

import pytest

from pinproof.checks.traces import replay

pytestmark = pytest.mark.option("traces")


@pytest.fixture
def replayer(engine, trace_file):
    return replay.server_for(engine, trace_file)


@pytest.mark.needs("recorded-replies")
def test_replies_are_as_recorded(replayer, trace_file, evidence):
    """Each recorded greedy request gets its recorded reply, and each sampled one gets a well-formed reply."""
    evidence["replay"] = replay.assert_generations_replay(replayer, trace_file)


@pytest.mark.sampled
def test_replies_are_as_recorded_on_old_when_made_greedy(replayer, trace_file, evidence, on_old):
    """Each recorded sampled request is also served at temperature 0, and in a diff gets the old build's reply."""
    evidence["replay"] = replay.assert_greedy_forms_replay(replayer, trace_file, on_old)


@pytest.mark.needs("recorded-prompts")
@pytest.mark.promise("cache")
def test_append_only_runs_reuse_the_cache(replayer, trace_file, evidence):
    """Where a recorded prompt extends an earlier one, their common tokens are not evaluated again."""
    evidence["cache_trace"] = replay.assert_runs_reuse_the_cache(replayer, trace_file)


@pytest.mark.needs("recorded-judgements")
def test_judgements_are_as_recorded(jev, trace_file, evidence):
    """Each recorded /v1/systemone request gets its recorded probabilities and usage."""
    proxy = jev.proxy()
    replay.require_same_model(trace_file, proxy.endpoint)

    evidence["replay"] = replay.assert_judgements_replay(proxy.endpoint, trace_file, proxy.tolerance)
