"""A family's model with one of its optional keys or tensors changed, as converters differ in writing them."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pinproof.models.families.spec import FamilySpec, all_specs

_Edit = Callable[[FamilySpec], FamilySpec | None]
_EACH = 2  # families for each kind of change
_RMS, _PLAIN = ".attention.layer_norm_rms_epsilon", ".attention.layer_norm_epsilon"


def _without_keys(pattern: str, beside: str = "") -> _Edit:
    def edit(spec: FamilySpec) -> FamilySpec | None:
        kept = {key: value for key, value in spec.metadata.items() if not re.fullmatch(pattern, key)}
        return replace(spec, metadata=kept) if kept != spec.metadata and (not beside or beside in kept) else None

    return edit


def _with_keys(keys: dict[str, Any], beside: str = "") -> _Edit:
    def edit(spec: FamilySpec) -> FamilySpec | None:
        fits = not keys.items() <= spec.metadata.items() and any(
            beside in name for name in (*spec.metadata, *spec.shapes)
        )
        return replace(spec, metadata=spec.metadata | keys) if fits else None

    return edit


def _without_tensors(pattern: str) -> _Edit:
    def edit(spec: FamilySpec) -> FamilySpec | None:
        kept = {name: shape for name, shape in spec.shapes.items() if not re.fullmatch(pattern, name)}
        return replace(spec, shapes=kept) if kept != spec.shapes else None

    return edit


def _with_biases(pattern: str) -> _Edit:
    def edit(spec: FamilySpec) -> FamilySpec | None:
        matrices = {name: shape for name, shape in spec.shapes.items() if re.fullmatch(rf"{pattern}\.weight", name)}
        shapes = spec.shapes | {name.replace(".weight", ".bias"): shape[1:2] for name, shape in matrices.items()}
        return replace(spec, shapes=shapes) if shapes != spec.shapes else None

    return edit


_YARN = {".rope.scaling.type": "yarn", ".rope.scaling.factor": 4.0, ".rope.scaling.original_context_length": 256}
CHANGES: dict[str, _Edit] = {
    "only-plain-epsilon": _without_keys(_RMS, beside=_PLAIN),
    "no-vocabulary-size": _without_keys(".vocab_size"),
    "no-rope-base": _without_keys(r"\.rope\.freq_base.*"),
    "no-window-pattern": _without_keys(".attention.sliding_window_pattern"),
    "no-softcap": _without_keys(".*softcapping"),
    "no-expert-options": _without_keys(r"\.expert_(weights_(scale|norm)|gating_func)"),
    "no-scales": _without_keys(r"\.(logit|embedding|residual|attention)[._]scale"),
    "linear-rope": _with_keys({".rope.scaling.type": "linear", ".rope.scaling.factor": 2.0}, "attn_q"),
    "yarn": _with_keys(_YARN, "attn_q"),
    "window": _with_keys({".attention.sliding_window": 24}, "attn_q"),
    "normalised-experts": _with_keys({".expert_weights_norm": True, ".expert_weights_scale": 2.5}, "ffn_gate_inp"),
    "activation": _with_keys({".hidden_activation": "silu"}, ".attention.causal"),
    "tied-output": _without_tensors(r"output\.weight"),
    "no-biases": _without_tensors(r"blk.*attn_(q|k|v|qkv|output)\.bias"),
    "no-expert-bias": _without_tensors(r".*exp_probs_b\.bias"),
    "attention-biases": _with_biases(r"blk\.\d+\.attn_[qkv]"),
}


@dataclass(frozen=True)
class Variant:
    change: str
    spec: FamilySpec


def drawn(change: str, draw: random.Random) -> Iterator[Variant]:
    """A router's near-tie would make any rounding look like a fault, so every expert is used."""
    edited = [found.with_every_expert() for spec in all_specs() if spec.noise == 1 and (found := CHANGES[change](spec))]
    chosen = draw.sample(edited, min(_EACH, len(edited)))
    # An older build may know neither, so a widely used family is added.
    common = [spec for spec in edited if spec.converted and spec not in chosen]
    return (Variant(change, spec) for spec in chosen + draw.sample(common, min(1, len(common))))
