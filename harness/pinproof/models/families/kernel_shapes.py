"""A spec in shapes that a GPU's kernels take. These have no golden, so they serve checks of a model against itself."""

from dataclasses import replace
from typing import Any

from pinproof.models.families.spec import FamilySpec
from pinproof.models.header import Shape

HEAD_SIZE = 64  # CUDA's flash attention takes no 32
_NARROW = 32
# Older builds' SSM scans take no other state than these.
_MAMBA_STATE, _MAMBA2_STATE = 16, 128


def head_sizes(spec: FamilySpec) -> set[int]:
    """Of its keys and of its values. Empty if it has no attention."""
    given = spec.metadata
    if not (heads := given.get(".attention.head_count")) or ".wkv.head_size" in given:
        return set()
    return {given.get(f".attention.{each}_length", given[".embedding_length"] // heads) for each in ("key", "value")}


def with_wide_heads(spec: FamilySpec) -> FamilySpec:
    """Half as many heads of twice the size, so that each matrix keeps its shape. The same spec if that cannot be."""
    counts = spec.metadata.get(".attention.head_count_kv", 2)
    if head_sizes(spec) != {_NARROW} or any(each % 2 for each in (counts if isinstance(counts, list) else [counts])):
        return spec

    def value(key: str, old: Any) -> Any:
        if isinstance(old, list):
            return [value(key, each) for each in old]
        if key.startswith(".attention.head_count"):
            return old // 2
        return old * 2 if key.startswith((".attention.key_length", ".attention.value_length", ".rope.dim")) else old

    def shape(name: str, old: Shape) -> Shape:
        if name.endswith(("attn_q_norm.weight", "attn_k_norm.weight")) and old[0] == _NARROW:
            return (HEAD_SIZE, *(heads // 2 for heads in old[1:]))
        return (old[0] * 2,) if name.startswith("rope_") else (old[0] // 2,) if "attn_sinks" in name else old

    return replace(
        spec,
        metadata={key: value(key, old) for key, old in spec.metadata.items()},
        shapes={name: shape(name, old) for name, old in spec.shapes.items()},
        constants={name: [each for each in factors for _ in range(2)] for name, factors in spec.constants.items()},
    )


def with_scannable_state(spec: FamilySpec) -> FamilySpec:
    """The same spec if it has no SSM scan, or one with such a state."""
    if spec.metadata.get(".ssm.state_size") != _NARROW:
        return spec
    groups = spec.metadata.get(".ssm.group_count")
    state = _MAMBA_STATE if groups is None else _MAMBA2_STATE
    more = 2 * (state - _NARROW)  # of B and C together

    def shape(name: str, old: Shape) -> Shape:
        role = name.split(".")[2] if name.startswith("blk.") else ""
        if role in ("ssm_b_norm", "ssm_c_norm") or (role == "ssm_a" and groups is None):
            return (state, *old[1:])
        if role == "ssm_x":
            return (*old[:-1], old[-1] + more)
        return (*old[:-1], old[-1] + more * groups) if groups and role in ("ssm_in", "ssm_conv1d") else old

    shapes = {name: shape(name, old) for name, old in spec.shapes.items()}
    return replace(spec, metadata=spec.metadata | {".ssm.state_size": state}, shapes=shapes)
