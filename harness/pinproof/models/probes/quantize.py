"""Weight formats. The gguf package cannot write k-quants, and every build must be given the same file."""

from typing import Any

import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import quants

from pinproof.models.probes.weights import Array


def encode(name: str, values: Array, precision: str) -> tuple[Any, Type]:
    """A tensor as it is stored. As upstream does, Q4_K_M keeps the most sensitive tensors at six bits."""
    if precision == "f32" or values.ndim == 1 or values.shape[-1] % 256 or min(values.shape[-2:]) < 32:
        return values, Type.F32
    if "ffn_gate_inp" in name:
        return values, Type.F32
    if precision == "q4_k_m":
        sensitive = name == "output.weight" or any(part in name for part in ("token_embd", "attn_v", "ffn_down"))
        blocks = (_q6_k if sensitive else _q4_k)(values.reshape(-1, 256))
        return blocks.reshape(*values.shape[:-1], -1), Type.Q6_K if sensitive else Type.Q4_K
    kind = Type[precision.upper()]
    return quants.quantize(values, kind), kind


def _steps(values: Any, step: Any, low: int, high: int) -> Any:
    step = np.asarray(step, np.float32)
    return np.clip(np.rint(values / np.where(step == 0, 1, step)), low, high).astype(np.int16)


def _pack(*fields: Any) -> Any:
    as_bytes = [part.view(np.uint8) if part.dtype == np.float16 else part.astype(np.uint8) for part in fields]
    return np.hstack([part.reshape(len(part), -1) for part in as_bytes])


def _q4_k(blocks: Array) -> Any:
    groups = blocks.reshape(-1, 8, 32)
    floors = -np.minimum(groups.min(axis=2), 0)
    spans = (groups.max(axis=2) + floors) / 15
    span_step, floor_step = ((part.max(axis=1, keepdims=True) / 63).astype(np.float16) for part in (spans, floors))
    span, floor = _steps(spans, span_step, 0, 63), _steps(floors, floor_step, 0, 63)
    levels = _steps(groups + (floor * floor_step)[..., None], (span * span_step)[..., None], 0, 15)
    return _pack(
        span_step,
        floor_step,
        span[:, :4] | (span[:, 4:] >> 4 << 6),
        floor[:, :4] | (floor[:, 4:] >> 4 << 6),
        (span[:, 4:] & 15) | ((floor[:, 4:] & 15) << 4),
        levels[:, 0::2] | (levels[:, 1::2] << 4),
    )


def _q6_k(blocks: Array) -> Any:
    groups = blocks.reshape(-1, 16, 16)
    spans = np.abs(groups).max(axis=2) / 31
    step = (spans.max(axis=1, keepdims=True) / 127).astype(np.float16)
    span = _steps(spans, step, 0, 127)
    levels = (_steps(groups, (span * step)[..., None], -32, 31) + 32).reshape(-1, 2, 4, 32)
    low = (levels[:, :, :2] & 15) | ((levels[:, :, 2:] & 15) << 4)
    high = ((levels >> 4) << np.array([0, 2, 4, 6])[:, None]).sum(axis=2)
    return _pack(low, high, span, step)
