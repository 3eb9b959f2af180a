"""Faults of a real GPU, and its agreement with the CPU."""

import pytest

from pinproof.checks import assert_same_prediction, given, prose

pytestmark = pytest.mark.cuda


@pytest.mark.promise("cache")
@pytest.mark.models("attention", "hybrid", "sliding", "attention-q4_k_m")
@given(6, text=prose(4, 30))
def test_gpu_agrees_with_the_cpu(engine, model, text):
    """The same build gives the same tokens on the GPU and on the CPU, but for rounding."""
    on_cpu = engine.server(model, on_gpu=False).cold(text, 24)

    assert_same_prediction(engine.server(model).cold(text, 24), reference=on_cpu)


def test_missing_device_is_an_error(engine):
    """A server that is told to use a GPU that it cannot see ends with an error. It does not serve from the CPU."""
    code, log = engine.failed_start("--device", "CUDA0", hide_gpus=True)

    assert code and "device" in log.lower(), f"with no device the server ended with {code}: {log[-300:]}"


def test_out_of_memory_is_an_error(engine, server):
    """A KV cache that no GPU can hold ends that server with an error, and no other."""
    # 2^30 cells of the probe's cache take a terabyte, so the allocation fails at once and crowds nobody out.
    code, log = engine.failed_start("-c", str(2**30))

    assert code and "out of memory" in log.lower(), f"the server ended with {code}: {log[-300:]}"
    assert server.complete("Hello", 1).generated, "the failed allocation took another server with it"
