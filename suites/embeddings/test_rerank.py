"""Rerank scores are the numpy reference's, and each belongs to its document."""

import pytest

from pinproof.checks import Unsupported, expect
from pinproof.checks.probes import embedder
from pinproof.checks.replies import reading

pytestmark = pytest.mark.needs("probe", "launch")
QUERY = "when is high tide in oban"
DOCUMENTS = ["the ferry sails at dusk", "high tide in oban is at noon", "fog", "low tide in wick", "the port of oban"]
TOLERANCE = 0.02


def rank(engine, slots=1, **fields):
    server = engine.server(embedder("encoder").model, context=512, slots=slots, flags=("--reranking",))
    reply = server.endpoint.post("/v1/rerank", {"query": QUERY, "documents": DOCUMENTS, **fields})
    with reading(reply):
        return [(entry["index"], float(entry["relevance_score"])) for entry in reply["results"]]


def assert_scores(results, count):
    assert len(dict(results)) == len(results) == count, f"{len(results)} results came, not {count}"
    for index, score in results:
        reference = embedder("encoder").score(QUERY, DOCUMENTS[index])
        expect(
            abs(score - reference) <= TOLERANCE,
            f"document {index} scores {score:.3f}, not {reference:.3f}",
            "scores-differ",
            score - reference,
        )


@pytest.mark.parametrize("slots", [1, 4])
def test_scores(engine, slots):
    """Reranking gives each document the score that numpy computes from the same weights."""
    assert_scores(rank(engine, slots), len(DOCUMENTS))


def test_best_come_first(engine):
    """A rerank request with `top_n` returns the best documents, with the best one first."""
    best = sorted(range(len(DOCUMENTS)), key=lambda index: -embedder("encoder").score(QUERY, DOCUMENTS[index]))

    results = rank(engine, top_n=3)

    if (order := [index for index, _ in results]) == list(range(len(DOCUMENTS))):
        raise Unsupported("this build neither sorts its results nor knows top_n")
    assert_scores(results, 3)
    assert order == best[:3], f"the order is {order}, not {best[:3]}"
