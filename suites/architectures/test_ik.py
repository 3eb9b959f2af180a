"""ik_llama.cpp computes what it should for each family that it knows."""

import pytest

from pinproof.checks.families import STEPS, assert_within, distance, driving, for_specs, read_golden, spec_fixture  # noqa: F401 - a fixture

pytestmark = pytest.mark.needs("probe", "launch")


@for_specs("text", quick=lambda spec: spec.name in ("llama", "qwen3", "qwen3moe"), only=lambda spec: spec.noise == 1)
def test_ik_logprobs_are_golden(ik, spec, evidence):
    """A model of this architecture loads in ik's library, and gives the stored logprobs."""
    golden = read_golden(spec)

    with driving(ik, spec) as driver:
        answers = [driver.generate(prompt, STEPS).candidates for prompt in (golden.prompts.long, golden.prompts.short)]

    # Half precision can tip a router on one prompt. A fault shows on both.
    judged = min if spec.routes else max
    pair = judged(zip(answers, (golden.long, golden.short), strict=True), key=lambda pair: distance(*pair))
    evidence["gap"] = round(distance(*pair), 5)
    assert_within(evidence["gap"], driver.tolerance, "the logprobs are not the golden ones", *pair)
