"""Each family that llama-server serves as an embedder loads, and computes what it should."""

import pytest

from pinproof.checks.families import fitted, for_specs, read_golden, serve, spec_fixture  # noqa: F401 - a fixture

pytestmark = pytest.mark.needs("probe", "launch", "token-ids")


@for_specs("embeddings")
def test_vectors_are_golden(engine, spec, evidence):
    """A model of this architecture loads, and gives the stored embeddings."""
    golden, served = read_golden(spec), serve(engine, spec)

    vectors = [served.cold(golden.prompts.long), served.cold(golden.prompts.short)]

    evidence["source"] = golden.source
    evidence |= served.as_evidence(vectors)
    evidence["gap"] = served.assert_same(vectors, [golden.long, golden.short], "the vectors are not the golden ones")


@for_specs("embeddings")
def test_batch_is_alone(engine, spec, evidence):
    """Two inputs in one batch each get the vector that they get alone."""
    prompts, served = read_golden(spec).prompts, serve(engine, spec)

    batched = served.together([prompts.long, prompts.short])

    alone = [served.cold(prompts.long), served.cold(prompts.short)]
    evidence["gap"] = served.assert_same(batched, alone, "in a batch of two the vectors are not those of each alone")


@for_specs("embeddings")
def test_default_launch_agrees(engine, spec, evidence):
    """With the default kind of attention, a model of this architecture gives its exact vectors, but for rounding."""
    prompts, steady = read_golden(spec).prompts, fitted(engine, spec, flash_attention=True).with_every_expert()
    exact, served = serve(engine, steady), serve(engine, steady, flash_attention=None)

    evidence["gap"] = served.assert_agrees(exact, prompts, "by default the vectors are not the exact ones")
