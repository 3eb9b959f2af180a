"""Twins, and specs derived from a loader, on a real build."""

from dataclasses import replace
from pathlib import Path

import pytest
from gguf import GGMLQuantizationType as Type

from pinproof.errors import CannotVerify
from pinproof.models.families.derive import derive
from pinproof.models.families.spec import spec_named
from pinproof.models.families.tiny import header_of
from pinproof.models.header import Header, Value, read_file
from pinproof.models.own import own_model
from pinproof.models.probes.named import probe
from support import PROCESS, load, outcomes, pinproof

ON_THE_TWIN = ["check", "--llama", 9222, *PROCESS, "--model", "twin:model.gguf", "--models", "own", "--json", "r.json"]
CHECKS = {
    "server-keeps-stale-cells": "test_any_history_ends_in_the_cold_answer",
    "server-keeps-the-last-question": "test_question_sees_the_state_alone and test_server",
    "server-keeps-a-rejected-draft": "TestMtp and test_output_is_greedy",
    "server-drops-the-grammar": "test_json_schema_output_is_valid and choices",
}


def save(header):
    Path("model.gguf").write_bytes(header.encoded())


def test_derived_spec_has_the_tensors_that_the_converter_writes(build):
    derived = derive("qwen3+derived", spec_named("llama"), build, {})
    assert derived.shapes == spec_named("qwen3").shapes


def test_twin_of_a_large_header_is_small_and_of_its_kind(build):
    sizes = {".embedding_length": 2048, ".feed_forward_length": 8192, ".attention.head_count": 64, ".expert_count": 64}
    save(original := header_of(derive("qwen3moe", spec_named("qwen3moe"), build, sizes), Type.Q4_K))

    twin = read_file(path := own_model("twin:model.gguf").path)

    assert path.stat().st_size < sum(tensor.size for tensor in original.tensors) / 20
    assert [tensor.name for tensor in twin.tensors] == [tensor.name for tensor in original.tensors]
    assert {tensor.kind for tensor in twin.tensors if "attn_q.weight" in tensor.name} == {Type.Q4_K}
    assert twin.get("tokenizer.ggml.tokens") == original.get("tokenizer.ggml.tokens")
    pinproof(*ON_THE_TWIN, "-k", "test_cache_prompt_false_reuses_nothing")


@pytest.mark.parametrize("mutant", CHECKS)
def test_mutant_fails_a_check_that_holds_on_a_twin(mutant):
    save(read_file(probe("hybrid").path))
    pinproof(*ON_THE_TWIN, "-k", CHECKS[mutant])
    assert [model["name"] for model in load("r.json")["models"]] == ["twin-model.gguf"]

    pinproof(*ON_THE_TWIN, "-k", CHECKS[mutant], "--mutant", mutant, status=1)

    assert "failed" in outcomes("r.json").values()


def test_unknown_architecture_is_named_and_no_probe_stands_in():
    save(header_of(replace(spec_named("llama"), name="llama99")))
    assert "does not know the llama99 architecture" in pinproof(*ON_THE_TWIN, status=3)


def test_twin_that_does_not_load_says_why():
    header = header_of(spec_named("llama"))
    tensors = [tensor for tensor in header.tensors if tensor.name != "blk.1.ffn_up.weight"]
    save(Header(header.values | {"general.name": Value.of("incomplete")}, tensors))
    with pytest.raises(CannotVerify, match=r"does not load on 9222: it wants blk\.1\.ffn_up\.weight"):
        own_model("twin:model.gguf")
