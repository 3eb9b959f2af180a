"""What goes into a twin, short of asking a loader."""

from dataclasses import replace

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from pinproof.errors import BadInput
from pinproof.models.families.spec import spec_named
from pinproof.models.families.tiny import header_of
from pinproof.models.header import Header, Tensor, Value, read_file
from pinproof.models.own import own_model
from pinproof.models.shards import whole_header
from pinproof.models.twins import blocks
from pinproof.models.twins.depth import lightened, plain_layers
from pinproof.models.twins.shrink import shrink

HEADER = header_of(spec_named("qwen3moe"), Type.Q8_0)
DRAWN = [kind for kind in Type if blocks.can_draw(kind)]


def resized(header, **settings):
    values = {f"{header.architecture}.{key.replace('__', '.')}": Value.of(value) for key, value in settings.items()}
    return Header(header.values | values, header.tensors)


@pytest.mark.parametrize("kind", DRAWN, ids=lambda kind: kind.name)
def test_drawn_rows_are_centred_distinct_and_of_the_size_asked_for(kind):
    deviations = np.repeat([0.05, 0.2], 200)
    data = np.frombuffer(blocks.draw(kind, 256, deviations, np.random.default_rng(1)), np.uint8).reshape(400, -1)
    values = gguf.dequantize(data, kind) / deviations[:, None]
    assert [half.std() for half in np.split(values, 2)] == pytest.approx([1, 1], abs=0.2)
    assert abs(values.mean()) < 0.15
    assert len(np.unique(values, axis=0)) == 400


def test_shrinking_keeps_layers_head_size_types_and_tokenizer():
    sizes = {"attention__head_count": 64, "attention__head_count_kv": 4, "attention__value_length": 128}
    big = resized(HEADER, embedding_length=4096, expert_count=128, expert_feed_forward_length=1440, **sizes)
    twin = shrink(big)
    changed = {key.partition(".")[2]: value.content for key, value in twin.values.items() if value != big.values[key]}
    assert changed == {
        "embedding_length": 256,
        "expert_count": 4,
        "expert_feed_forward_length": 416,
        "attention.head_count": 4,
        "attention.head_count_kv": 1,
    }
    assert [(each.name, each.kind) for each in twin.tensors] == [(each.name, each.kind) for each in big.tensors]


def stack_of(kinds, **settings):
    tensors = [Tensor(f"blk.{layer}.ffn_down.weight", (256, 256), kind) for layer, kind in enumerate(kinds)]
    return resized(Header(HEADER.values, tensors), block_count=len(kinds), **settings)


def test_deep_twin_keeps_each_kind_of_layer_and_its_next_n():
    kinds = [Type.Q4_K] * 30 + [Type.IQ2_S] + [Type.Q4_0] * 20 + [Type.Q4_K] * 3
    header = stack_of(kinds, nextn_predict_layers=1)
    plain = plain_layers(header)
    kept = {layer for layer, tensor in enumerate(header.tensors) if lightened(tensor, plain) == tensor}
    assert kept == {0, 8, 16, 24, 30, *range(31, 51), 53}


def test_twin_of_ordinary_depth_keeps_every_type():
    assert not plain_layers(stack_of([Type.Q4_K] * 48))


@pytest.mark.parametrize("keep", [10, 200, -2000, -1])
def test_truncated_header_is_refused(tmp_path, keep):
    (tmp_path / "x.gguf").write_bytes(HEADER.encoded()[:keep])
    with pytest.raises(BadInput, match=r"x\.gguf is damaged or cut off"):
        own_model("twin:x.gguf")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (Header({"general.architecture": Value.of("clip")}), "not a language model"),
        (Header(HEADER.values), "lists no tensor"),
        (Header(HEADER.values, [replace(HEADER.tensors[0], kind=Type.NVFP4)]), "quant type, NVFP4"),
        (Header(HEADER.values | {"split.count": Value.of(3)}, HEADER.tensors), "one of 3 files"),
        (resized(HEADER, attention__head_count="many"), "head_count"),
    ],
)
def test_header_that_cannot_have_a_twin_is_refused(tmp_path, header, cause):
    (tmp_path / "x.gguf").write_bytes(header.encoded())
    with pytest.raises(BadInput, match=cause):
        own_model("twin:x.gguf")


@pytest.mark.parametrize("name", ["twin:", "twin:twin:x.gguf", "twin:probe:attention"])
def test_twin_of_no_file_is_refused(name):
    with pytest.raises(BadInput, match="write twin:PATH"):
        own_model(name)


def test_split_model_has_the_tensors_of_all_its_files(tmp_path):
    count = {"split.count": Value.of(2)}
    Header(HEADER.values | count, HEADER.tensors[:5]).write(tmp_path / "x-00001-of-00002.gguf")
    Header(count, HEADER.tensors[5:]).write(tmp_path / "x-00002-of-00002.gguf")
    whole = whole_header("x-00002-of-00002.gguf", lambda name: read_file(tmp_path / name))
    assert (whole.architecture, whole.tensors) == ("qwen3moe", HEADER.tensors)
