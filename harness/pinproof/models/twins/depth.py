"""Keeps a deep twin quick. On a build with no AVX, a K or I quant takes five times as long as Q8_0.

An operator's kernel goes by type and shape, not by layer, so a few layers of each kind reach all that the model does.
"""

from collections import defaultdict
from dataclasses import replace

from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Type

from pinproof.models.header import Header, Tensor
from pinproof.models.seeded import layer_of, role_of

_DEEP, _EVERY = 48, 8
_SLOW_BLOCK = 256


def plain_layers(header: Header) -> frozenset[int]:
    """In a deep model, seven of every eight layers that have the same tensors in the same slow types."""
    trunk = header.setting("block_count", 0) - header.setting("nextn_predict_layers", 0)
    if trunk <= _DEEP:
        return frozenset()
    layers: dict[int, set[Tensor]] = defaultdict(set)
    for tensor in header.tensors:
        if (layer := layer_of(tensor.name)) is not None and layer < trunk:
            layers[layer].add(replace(tensor, name=role_of(tensor.name)))
    kinds: dict[frozenset[Tensor], list[int]] = defaultdict(list)
    for layer, tensors in sorted(layers.items()):
        if any(map(_is_slow, tensors)):
            kinds[frozenset(tensors)].append(layer)
    return frozenset(layer for alike in kinds.values() for index, layer in enumerate(alike) if index % _EVERY)


def lightened(tensor: Tensor, plain: frozenset[int]) -> Tensor:
    return replace(tensor, kind=Type.Q8_0) if layer_of(tensor.name) in plain and _is_slow(tensor) else tensor


def _is_slow(tensor: Tensor) -> bool:
    return GGML_QUANT_SIZES[Type(tensor.kind)][0] == _SLOW_BLOCK
