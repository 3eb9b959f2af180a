"""Each family of text models loads, computes what it should, and keeps the cache and rollback promises."""

import pytest
from gguf import GGMLQuantizationType

from pinproof.checks import assert_reused
from pinproof.checks.families import fitted, for_specs, read_golden, serve, spec_fixture, tiny_model  # noqa: F401 - a fixture

pytestmark = pytest.mark.needs("probe", "launch", "token-ids")


def never(spec):
    return False


def calm(spec):
    """In a noisy graph, coarse rounding is as large as a fault."""
    return spec.noise == 1


def has_whole_blocks(spec):
    """A Q8_0 block holds 32 values of one head."""
    return calm(spec) and spec.metadata.get(".attention.key_length", 0) % 32 == 0


def at_risk_by_default(spec):
    """The widely used families, and those whose keys and values differ in size, for which few kernels exist."""
    uneven = spec.metadata.get(".attention.key_length") != spec.metadata.get(".attention.value_length")
    return spec.name == spec.architecture and (uneven or spec.converted)


@for_specs("text")
def test_logprobs_are_golden(engine, spec, evidence):
    """A model of this architecture loads, and gives the stored logprobs."""
    golden, served = read_golden(spec), serve(engine, spec)

    answers = [served.cold(golden.prompts.long), served.cold(golden.prompts.short)]

    evidence["source"] = golden.source
    evidence |= served.as_evidence(answers)
    evidence["gap"] = served.assert_same(answers, [golden.long, golden.short], "the logprobs are not the golden ones")


@for_specs("text")
def test_append_is_cold(engine, spec, evidence):
    """A prompt that extends the last one reuses the cache, and gets the same answer as with an empty cache."""
    prompts, served = read_golden(spec).prompts, serve(engine, fitted(engine, spec))
    seen = prompts.long + served.complete(prompts.long, cache=False).tokens

    warm = served.complete(seen + prompts.tail)

    assert_reused(warm, at_least=len(seen) - 1, at_most=len(seen))
    cold = served.cold(seen + prompts.tail)
    evidence["gap"] = served.assert_same([warm.candidates], [cold], "after an append the answer is not the cold one")


@for_specs("text")
def test_roll_back_is_cold(engine, spec, evidence):
    """A prompt that replaces the end of the last one gets the same answer as with an empty cache."""
    prompts, served = read_golden(spec).prompts, serve(engine, fitted(engine, spec))
    served.complete(prompts.long, cache=False)

    warm = served.complete(prompts.forked)

    # A recurrent or windowed model may have to start again; what it may not do is keep the old end.
    assert_reused(warm, at_least=prompts.fork if spec.can_cut_back else 0, at_most=prompts.fork)
    evidence["cache_n"], cold = warm.cached_tokens, served.cold(prompts.forked)
    evidence["gap"] = served.assert_same([warm.candidates], [cold], "after a roll back the answer is not the cold one")


@for_specs("text")
def test_restored_slot_is_cold(engine, spec, evidence):
    """A slot that is saved and then restored into another slot gives the same answer as with an empty cache."""
    prompts, served = read_golden(spec).prompts, serve(engine, fitted(engine, spec))
    seen = prompts.long + served.complete(prompts.long, cache=False).tokens
    served.server.slot_action("save", "family.bin", slot=0)
    served.complete(prompts.short, slot=1, cache=False)
    served.server.slot_action("restore", "family.bin", slot=1)

    warm = served.complete(seen + prompts.tail, slot=1)

    assert_reused(warm, at_least=len(seen) - 1, at_most=len(seen))
    cold = served.cold(seen + prompts.tail)
    evidence["gap"] = served.assert_same([warm.candidates], [cold], "after a restore the answer is not the cold one")


@for_specs("text")
def test_batch_is_cold(engine, spec, evidence):
    """Two sequences in one batch each get the answer that they get alone, whether or not they end together."""
    prompts, served = read_golden(spec).prompts, serve(engine, fitted(engine, spec))
    long, short, clipped = prompts.long, prompts.short, prompts.long[: len(prompts.short)]

    batched = served.together([long, short]) + served.together([short, clipped])

    alone = [served.cold(prompt) for prompt in (long, short, clipped)]
    alone.insert(1, alone[1])
    evidence["gap"] = served.assert_same(batched, alone, "in a batch of two the answers are not the cold ones")


@for_specs("text", quick=at_risk_by_default, only=calm)
def test_default_launch_agrees(engine, spec, evidence):
    """With the default attention and cache type, this architecture gives its exact logprobs, but for rounding."""
    evidence["gap"] = assert_agrees_with_exact(engine, spec, "by default", flash_attention=None)


@for_specs("text", quick=never, only=calm)
def test_flash_attention_agrees(engine, spec, evidence):
    """Flash attention changes the logprobs only by rounding."""
    evidence["gap"] = assert_agrees_with_exact(engine, spec, "with flash attention", flash_attention=True)


@for_specs("text", quick=never, only=has_whole_blocks)
def test_quantized_cache_agrees(engine, spec, evidence):
    """A Q8_0 KV cache changes the logprobs only by rounding."""
    options = {"flash_attention": True, "kv_type": "q8_0"}
    evidence["gap"] = assert_agrees_with_exact(engine, spec, "with a quantized cache", **options)


@for_specs("text", quick=never, only=calm)
def test_quantized_weights_agree(engine, spec, evidence):
    """Q4_0 weights give the logprobs of the same values stored as F32, but for rounding."""
    prompts, steady = read_golden(spec).prompts, fitted(engine, spec).with_every_expert()
    exact = serve(engine, steady, tiny_model(steady, GGMLQuantizationType.Q4_0, expanded=True))
    served = serve(engine, steady, tiny_model(steady, GGMLQuantizationType.Q4_0), flash_attention=False)

    evidence["gap"] = served.assert_agrees(exact, prompts, "with quantized weights the logprobs are not the exact ones")


def assert_agrees_with_exact(engine, spec, setting, **options):
    prompts, steady = read_golden(spec).prompts, fitted(engine, spec, flash_attention=True).with_every_expert()
    exact, served = serve(engine, steady), serve(engine, steady, **options)
    return served.assert_agrees(exact, prompts, f"{setting} the logprobs are not the exact ones")
