"""Noise in any quant type. The gguf package can read nearly every type but write few, so blocks are drawn as bytes."""

from functools import cache
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

_FLOATS = (Type.F32, Type.F16, Type.BF16)
_WRITABLE = (*_FLOATS, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0, Type.MXFP4, Type.TQ1_0, Type.TQ2_0)
# Where a block has its F16 scale.
_SCALE_AT = {
    **dict.fromkeys((Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0, Type.Q4_K, Type.Q5_K), 0),
    **dict.fromkeys((Type.IQ1_S, Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S), 0),
    **dict.fromkeys((Type.IQ4_NL, Type.IQ4_XS), 0),
    Type.Q2_K: 80,
    Type.Q3_K: 108,
    Type.Q6_K: 208,
}
# The F16 after the scale is an offset. At this multiple of the scale, values are centred on zero.
_OFFSET = {Type.Q4_1: -7.5, Type.Q5_1: -15.5, Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}


def can_encode(kind: int) -> bool:
    """Whether chosen values can be stored in this type."""
    return kind in _WRITABLE


def can_draw(kind: int) -> bool:
    return kind in _WRITABLE or kind in _SCALE_AT or kind == Type.IQ1_M


def encode(values: Any, kind: int) -> bytes:
    return gguf.quantize(values.astype(np.float32), Type(kind)).tobytes()


def draw(kind: int, length: int, deviations: Any, random: np.random.Generator) -> bytes:
    """A row of `length` values around zero for each standard deviation."""
    kind = Type(kind)
    if kind not in _SCALE_AT and kind != Type.IQ1_M:
        return encode(random.standard_normal((len(deviations), length), np.float32) * deviations[:, None], kind)
    scales = np.repeat(deviations / _deviation(kind), length // gguf.GGML_QUANT_SIZES[kind][0])
    return _blocks(kind, scales, random).tobytes()


@cache
def _deviation(kind: Type) -> float:
    """Of blocks whose scale is 1."""
    return float(gguf.dequantize(_blocks(kind, np.ones(512), np.random.default_rng(0)), kind).std())


def _blocks(kind: Type, scales: Any, random: np.random.Generator) -> Any:
    blocks = random.integers(0, 256, (len(scales), gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    if kind == Type.Q8_0:
        blocks[blocks == 128] = 0  # no quantizer writes -128, and kernels that negate a value count on that
    elif kind in (Type.Q4_K, Type.Q5_K):  # each part's minimum gets the part's own scale
        blocks[:, 8:12], blocks[:, 12:16] = blocks[:, 4:8], (blocks[:, 12:16] & 15) * 17
    elif kind == Type.Q2_K:
        blocks[:, :16] = (blocks[:, :16] & 15) * 17
    if kind == Type.IQ1_M:  # its scale is spread over the top bits of four words
        bits = scales.astype("<f2").view("<u2")[:, None] >> np.array([0, 4, 8, 12]) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | bits << 4
        return blocks
    fields = np.stack([scales, scales * _OFFSET[kind]] if kind in _OFFSET else [scales], axis=1).astype("<f2")
    blocks[:, _SCALE_AT[kind] : _SCALE_AT[kind] + 2 * fields.shape[1]] = fields.view(np.uint8)
    return blocks
