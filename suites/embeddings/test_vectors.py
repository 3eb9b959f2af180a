"""Embeddings are the numpy reference's, however they are pooled, batched and encoded."""

import base64

import numpy as np
import pytest

from pinproof.checks import Refused, Unsupported
from pinproof.checks.judges import assert_same_vector, normalised, pooled
from pinproof.checks.probes import WORDS, embedder
from pinproof.checks.replies import reading

pytestmark = pytest.mark.needs("probe", "launch")
KINDS = ("encoder", "decoder")
TEXT = "high tide in oban is at noon"
# They differ in length, some share a start, and one comes twice: a cache or a mask could mix any of these up.
TEXTS = [TEXT, "fog", "high tide in wick is at dusk", TEXT, "the ferry sails when the fog lifts", "high tide", "low"]


def serve(engine, kind, pooling, *flags, slots=1):
    flags = ("--embeddings", "--pooling", pooling, *flags)
    server = engine.server(embedder(kind).model, context=512, slots=slots, flags=flags)
    server.endpoint.control = lambda: native(server, TEXT)
    return server


def embed(server, texts, **fields):
    reply = server.endpoint.post("/v1/embeddings", {"input": texts, **fields})
    with reading(reply):
        places = [entry["index"] for entry in reply["data"]]
        assert places == list(range(len(texts))), f"{len(texts)} inputs get the indices {places}"
        return [entry["embedding"] for entry in reply["data"]]


def native(server, text, **fields):
    reply = server.endpoint.post("/embedding", {"content": text, **fields})
    with reading(reply):
        return reply[0]["embedding"]


def expected(kind, pooling, text):
    return normalised(pooled(embedder(kind).states(text), pooling))


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
@pytest.mark.parametrize("kind", KINDS)
def test_pooling(engine, kind, pooling):
    """Each kind of pooling gives the unit vector that numpy computes, even for a text that was embedded before."""
    server = serve(engine, kind, pooling)

    for text in TEXTS[:4]:
        assert_same_vector(embed(server, [text])[0], reference=expected(kind, pooling, text), what="the embedding")


@pytest.mark.parametrize("kind", KINDS)
def test_no_pooling(engine, kind):
    """`--pooling none` gives one vector for each token, and does not normalise it."""
    rows = native(serve(engine, kind, "none"), TEXT)

    assert_same_vector(rows, reference=embedder(kind).states(TEXT), what="the embedding of a token")


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize(("kind", "pooling"), [("encoder", "mean"), ("decoder", "mean"), ("decoder", "last")])
def test_batch_is_each_alone(engine, kind, pooling, slots):
    """Inputs that together exceed the batch limit each get their own embedding, in order."""
    server, texts = serve(engine, kind, pooling, "-b", "64", "-ub", "64", slots=slots), TEXTS * 2

    for text, vector in zip(texts, embed(server, texts), strict=True):
        assert_same_vector(vector, reference=expected(kind, pooling, text), what="an embedding in a batch")


@pytest.mark.disruptive
@pytest.mark.parametrize(("kind", "pooling"), [("encoder", "mean"), ("decoder", "mean"), ("decoder", "last")])
def test_input_over_the_batch_limit(engine, kind, pooling):
    """One input that is longer than a batch is embedded whole or refused, never in part."""
    server, text = serve(engine, kind, pooling, "-b", "64", "-ub", "64"), " ".join(WORDS * 4)
    assert_same_vector(embed(server, [TEXT])[0], reference=expected(kind, pooling, TEXT), what="the embedding")

    try:
        vectors = embed(server, [text])
    except Refused as refusal:
        assert "batch" in str(refusal), f"the refusal does not name the batch size: {refusal}"
    else:
        assert_same_vector(vectors[0], reference=expected(kind, pooling, text), what="the long input's embedding")


def test_normalisation(engine):
    """`embd_normalize` chooses no norm, the taxicab norm or the Euclidean one."""
    server, raw = serve(engine, "encoder", "mean"), pooled(embedder("encoder").states(TEXT), "mean")
    assert_same_vector(default := native(server, TEXT), reference=normalised(raw)[None], what="the embedding")

    vectors = {norm: native(server, TEXT, embd_normalize=norm) for norm in (-1, 1, 2)}

    if all(np.allclose(vector, default, atol=1e-4) for vector in vectors.values()):
        raise Unsupported("this build does not know embd_normalize")
    for norm, reference in {-1: raw, 1: normalised(raw, 1), 2: normalised(raw)}.items():
        assert_same_vector(vectors[norm], reference=reference[None], what=f"the embedding under norm {norm}")


def test_base64(engine):
    """With `encoding_format: base64`, the openai client's default, an embedding is sent as 32-bit floats."""
    (text,) = embed(serve(engine, "encoder", "mean"), [TEXT], encoding_format="base64")

    with reading(text):
        vector = np.frombuffer(base64.b64decode(text, validate=True), "<f4")
    assert_same_vector(vector, reference=expected("encoder", "mean", TEXT), what="the decoded embedding")
