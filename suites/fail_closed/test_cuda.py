"""A device back end agrees with the CPU, and refuses what it cannot do. These run on Vulkan too."""

import re

import pytest

from pinproof.checks import as_control, assert_same_prediction, engaged, given, prose
from pinproof.checks.faults import offloaded_layers

pytestmark = [pytest.mark.gpu, pytest.mark.needs("launch")]


@pytest.mark.promise("cache")
@pytest.mark.models("attention", "hybrid", "sliding", "attention-q4_k_m")
@given(6, text=prose(4, 30))
def test_gpu_agrees_with_the_cpu(engine, model, text):
    """A build gives the same tokens on the GPU as on the CPU, apart from rounding."""
    on_cpu = engine.server(model, on_gpu=False).cold(text, 24)

    assert_same_prediction(engine.server(model).cold(text, 24), reference=on_cpu)


@pytest.mark.promise("cache")
@pytest.mark.models("attention", "sliding")
def test_large_batches_agree_with_the_cpu(engine, model):
    """The GPU agrees with the CPU on prompts that fill a tile of the matrix kernels, exceed one or take two batches."""
    on_cpu, on_gpu = engine.server(model, on_gpu=False), engine.server(model)
    tokens = on_cpu.tokenize("The ferry left a quiet harbour, and nobody knew why. " * 70, start=True)

    for length in (64, 130, 300, 530):
        assert_same_prediction(on_gpu.cold(tokens[:length], 3), reference=on_cpu.cold(tokens[:length], 3))


@pytest.mark.promise("cache")
@pytest.mark.models("attention")
@given(3, text=prose(4, 30))
def test_partial_offload_agrees_with_the_cpu(engine, model, text):
    """A model with only some of its layers on the GPU gives the same tokens as on the CPU, apart from rounding."""
    split = engine.server(model, gpu_layers=2)
    offloaded, layers = offloaded_layers(split.endpoint.instance.log())
    engaged(0 < offloaded < layers, f"{offloaded} of {layers} layers were offloaded")

    assert_same_prediction(split.cold(text, 12), reference=engine.server(model, on_gpu=False).cold(text, 12))


def test_missing_device_is_an_error(engine):
    """A server that is told to use a GPU that it cannot see ends with an error. It does not serve from the CPU."""
    with as_control():
        engine.server().complete("Hello", 1)

    code, log = engine.failed_start("--device", f"{engine.host.device.backend}0", hide_gpus=True)

    assert code and "device" in log.lower(), f"with no device the server ended with {code}: {log[-300:]}"


@pytest.mark.needs("probe")
def test_out_of_memory_is_an_error(engine):
    """A server whose KV cache does not fit on the GPU ends with an error, and other servers keep running."""
    modest = engine.server("wide_cache", context=256, flash_attention=False)

    # A terabyte, so that the allocation fails at once and crowds nobody out. It has few cells, since llama.cpp first
    # fills 52 bytes of the host's memory for each.
    code, log = engine.failed_start("-c", str(2**23), model=modest.model)

    said = re.search("out of memory|OutOfDeviceMemory|failed to allocate", log, re.I)
    assert code and said, f"the server ended with {code}: {log[-300:]}"
    assert modest.complete("Hello", 1).generated, "the failed allocation took another server with it"
