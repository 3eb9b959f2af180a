"""The metadata of a twin: every layer is kept, since their number selects code paths, and the widths are cut."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pinproof.models.header import Header, Shape, Tensor

_BLOCK = 256  # the longest block of any quant type
_EXPERTS, _EXPERTS_USED, _GROUPS = 4, 2, 2
_WINDOW = 32
_MAX_SHARING = 4  # heads for one KV head; at 16, attention is most of the time that a token takes
_PER_LAYER_INPUT = 8  # each unit of it costs a value for every token and layer
_CUT = (
    "feed_forward_length",
    "expert_feed_forward_length",
    "expert_shared_feed_forward_length",
    "expert_chunk_feed_forward_length",
    "attention.q_lora_rank",
    "moe_latent_size",
)
_FOLLOW_THE_WIDTH = ("embedding_length_out", "dense_2_feat_in", "dense_3_feat_out")

Settings = dict[str, Any]  # below the architecture's prefix; a value may be a list, with an item for each layer


def shrink(original: Header) -> Header:
    """The tensors' shapes are a first guess, which a loader must correct."""
    settings = _attention(original)
    width = settings["embedding_length"]
    settings |= {key: _each(_cut, original.setting(key)) for key in _CUT if original.setting(key)}
    settings |= {
        key: width for key in _FOLLOW_THE_WIDTH if original.setting(key) == original.setting("embedding_length")
    }
    settings |= _experts(original) | _state(original, width)
    for key, limit in {
        "attention.sliding_window": _WINDOW,
        "embedding_length_per_layer_input": _PER_LAYER_INPUT,
    }.items():
        if isinstance(original.setting(key), int):
            settings[key] = min(original.setting(key), limit)
    values = {
        key: value
        for key, value in original.values.items()
        if not key.startswith(("split.", "quantize.")) and key != "general.alignment"
    }
    for key, content in settings.items():
        if (full := f"{original.architecture}.{key}") in values:
            values[full] = replace(values[full], content=content)
    twin = Header(values)
    sizes = _sizes(original, twin)
    twin.tensors = [replace(tensor, shape=_guess(tensor, sizes, width)) for tensor in original.tensors]
    return twin


def _cut(size: int) -> int:
    """The remainder stays, so that each quant type still fits the rows that it had."""
    return min(size, _BLOCK + size % _BLOCK)


def _each(change: Callable[[int], int], value: Any) -> Any:
    """Zero marks a layer of another kind, and stays."""
    return [item and change(item) for item in value] if isinstance(value, list) else value and change(value)


def _items(value: Any) -> list[int]:
    return [item for item in (value if isinstance(value, list) else [value]) if item]


def _attention(original: Header) -> Settings:
    """The head size stays, as it selects kernels."""
    width, heads = original.setting("embedding_length"), original.setting("attention.head_count")
    kv_heads = original.setting("attention.head_count_kv", heads)
    if not _items(heads):
        return {"embedding_length": _cut(width)}
    most = max(_items(heads))
    size = original.setting("attention.value_length_mla") or original.setting("attention.value_length") or width // most

    def fits(count: int) -> bool:
        return count == most or (count >= 2 and (count * size) % _BLOCK == (most * size) % _BLOCK)

    def settings(width: int, heads: Any, kv_heads: Any) -> Settings:
        return {"embedding_length": width, "attention.head_count": heads, "attention.head_count_kv": kv_heads}

    fills_the_width = most * size == width  # which many graphs take for granted
    if len(set(_items(heads))) == 1:
        sharing = 1 if fills_the_width else min(most // min(_items(kv_heads), default=most), _MAX_SHARING)
        count = next(filter(fits, range(min(most, max(sharing, math.ceil(_BLOCK / size))), most + 1)))
        shared = _each(lambda each: count if each == most else 1, kv_heads)
        return settings(count * size if fills_the_width else _cut(width), _each(lambda _: count, heads), shared)
    common = math.gcd(*_items(heads), *_items(kv_heads))  # the layers differ, and keep their proportions
    fewer = [_each(lambda each: each // common, counts) for counts in (heads, kv_heads)]
    return settings(most // common * size if fills_the_width else _cut(width), *fewer)


def _experts(original: Header) -> Settings:
    if not (count := original.setting("expert_count")):
        return {}
    used = _each(lambda each: min(each, _EXPERTS_USED), original.setting("expert_used_count"))
    if original.setting("expert_group_count", 0) <= 1:
        return {"expert_count": min(count, _EXPERTS), "expert_used_count": used}
    groups = {"expert_group_count": _GROUPS, "expert_group_used_count": 1}
    return {"expert_count": _GROUPS * _EXPERTS, "expert_used_count": used, **groups}


def _state(original: Header, width: int) -> Settings:
    """Recurrent layers. But for the first Mamba's, their `time_step_rank` is a number of heads."""
    inner, heads, groups = (original.setting(f"ssm.{key}") for key in ("inner_size", "time_step_rank", "group_count"))
    if not (inner and heads):
        return {}
    if groups and any(part in tensor.name for tensor in original.tensors for part in (".ssm_ba", ".ssm_beta")):
        divisor = groups // 2 if groups % 2 == 0 and heads % groups == 0 else 1  # a delta net
        sizes = {"inner_size": inner, "time_step_rank": heads, "group_count": groups}
        return {f"ssm.{key}": size // divisor for key, size in sizes.items()}
    smaller = 2 * width if inner == 2 * original.setting("embedding_length") else _cut(inner)
    heads = smaller // math.gcd(smaller, inner // heads) if inner % heads == 0 else heads
    return {
        "ssm.inner_size": smaller,
        "ssm.time_step_rank": heads,
        "ssm.group_count": groups and math.gcd(groups, heads),
    }


def _sizes(original: Header, twin: Header) -> dict[int, int]:
    """What became of each size. Where two were equal, the later wins."""

    def sizes(header: Header) -> list[int]:
        def first(key: str) -> int:
            return next(iter(_items(header.setting(key))), 0)

        size = first("attention.key_length") or first("embedding_length") // (first("attention.head_count") or 1)
        heads = [first(f"attention.{key}") * size for key in ("head_count_kv", "head_count")]
        return [*heads, *map(first, ("ssm.inner_size", *_CUT, "embedding_length")), first("expert_count")]

    *pairs, experts = zip(sizes(original), sizes(twin), strict=True)
    return dict(pairs) | {-experts[0]: experts[1]}  # the experts have an axis of their own


def _guess(tensor: Tensor, sizes: dict[int, int], width: int) -> Shape:
    if "eh_proj" in tensor.name:  # builds without MTP do not look at it
        return (2 * width, width)
    shape = [sizes.get(size, size) for size in tensor.shape]
    if any(part in tensor.name for part in ("_exps.", "ffn_gate_inp.", "exp_probs_b")):
        shape[-1] = sizes.get(-tensor.shape[-1], shape[-1])
    return tuple(shape)
