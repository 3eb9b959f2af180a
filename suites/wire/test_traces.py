"""Your recorded traffic, replayed."""

import pytest

from pinproof.traces import replay

pytestmark = pytest.mark.option("traces")


@pytest.fixture
def replayer(engine, trace_file):
    server = engine.server() if engine.attached else engine.server(context=replay.longest_context(trace_file))
    replay.require_same_model(trace_file, server.endpoint)
    return server


def test_replies_are_as_recorded(replayer, trace_file, evidence):
    """Each recorded completion and chat request gets its recorded reply, but for rounding."""
    evidence["replay"] = replay.assert_generations_replay(replayer, trace_file)


@pytest.mark.promise("cache")
def test_append_only_runs_reuse_the_cache(replayer, trace_file, evidence):
    """Where a recorded prompt extends the one before, their common tokens are not evaluated again."""
    evidence["cache_trace"] = replay.assert_runs_reuse_the_cache(replayer, trace_file)


def test_judgements_are_as_recorded(jev, trace_file, evidence):
    """Each recorded /v1/systemone request gets its recorded probabilities and usage."""
    proxy = jev.proxy()
    replay.require_same_model(trace_file, proxy.endpoint)

    evidence["replay"] = replay.assert_judgements_replay(proxy.endpoint, trace_file, proxy.tolerance)
