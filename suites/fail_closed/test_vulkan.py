"""Optimisations of the Vulkan back end, each beside a run without it, so that a failure names its cause."""

import pytest

from pinproof.checks import Unsupported, as_control, assert_same_prediction

pytestmark = [pytest.mark.vulkan, pytest.mark.needs("launch", "probe"), pytest.mark.promise("cache")]
TEXT = "The ferry left a quiet harbour, and nobody knew why. "


def assert_agrees(server, reference, prompts):
    for prompt in prompts:
        assert_same_prediction(server.cold(prompt, 2), reference=reference.cold(prompt, 2))


def test_reordered_graph_agrees_with_the_cpu(engine):
    """With Vulkan's graph optimizer on, each request starts from a cleared recurrent state."""
    on_cpu, prompts = engine.server("hybrid", on_gpu=False), [TEXT, TEXT[::-1], TEXT]
    with as_control():
        assert_agrees(engine.server("hybrid", variables=(("GGML_VK_DISABLE_GRAPH_OPTIMIZE", "1"),)), on_cpu, prompts)

    assert_agrees(engine.server("hybrid"), on_cpu, prompts)


def test_cooperative_matrices_agree_with_the_cpu(engine):
    """With Vulkan's cooperative matrices on, a large batch gives the same answer as on the CPU."""
    on_cpu = engine.server("attention", on_gpu=False)
    prompt = on_cpu.tokenize(TEXT * 20, start=True)[:130]
    # Flash attention is off, since its cooperative shader takes a software device minutes to compile.
    without, cooperating = (
        engine.server("attention", flash_attention=False, variables=(("GGML_VK_DISABLE_COOPMAT", value),))
        for value in ("1", None)
    )
    with as_control():
        assert_agrees(without, on_cpu, [prompt])
    if cooperating.cold(prompt, 1).candidates == without.cold(prompt, 1).candidates:  # other kernels round otherwise
        raise Unsupported("the device has no cooperative matrices, or the build does not use them")

    assert_agrees(cooperating, on_cpu, [prompt])
