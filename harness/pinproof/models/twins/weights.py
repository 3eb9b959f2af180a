"""A twin's weights: a model that leans on its context, so that a leak shows, and rounds little."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, TokenType
from gguf import GGMLQuantizationType as Type

from pinproof.models.header import Header, Tensor
from pinproof.models.seeded import is_matrix, layer_of, normal, seed_of, seeded
from pinproof.models.twins import blocks

_LOGITS = 2.0  # the standard deviation of the loud tokens' logits
_QUIET = 0.25  # of the other ASCII tokens, so that choices have margins
_FAINT = 0.1  # of the rest, so that even a hot sampler writes whole characters
_LOUD = 256  # tokens; well over twice the 40 that samplers keep
_SHARPNESS = 1.2  # the standard deviation of attention scores; at 2, layers amplify rounding twofold
# What all layers together add to an embedding of size 1.
_MIXING, _FEED_FORWARD, _EXPERTS = 2.0, 0.5, 0.25
_ROUTER = 3.0  # decisive, so that the expert which rounding may swap has little weight
_ROWS_AT_ONCE = 1 << 14

_MIXERS = ("attn_output.weight", "ssm_out.weight", "shortconv.out_proj.weight", "time_mix_output.weight")
# A NextN layer that shares these with the trunk drafts what the last token alone predicts: often right, not always.
_NEXT_N_COPIES = {
    "nextn.embed_tokens.weight": "token_embd.weight",
    "nextn.shared_head_head.weight": "output.weight",
    "nextn.shared_head_norm.weight": "output_norm.weight",
}


class TwinWeights:
    def __init__(self, header: Header, plain: frozenset[int] = frozenset()) -> None:
        """The `plain` layers have lost their quant types."""
        self._plain = plain
        self._header, self._width = header, header.setting("embedding_length")
        self._tensors = {tensor.name: tensor for tensor in header.tensors}
        self._trunk = header.setting("block_count", 1) - header.setting("nextn_predict_layers", 0)
        self._roles = {re.sub(r"^blk\.\d+\.", "", name) for name in self._tensors}
        self._head = "output.weight" if "output.weight" in self._tensors else "token_embd.weight"
        self._last_norm = next(
            (name for name in ("output_norm.weight", "token_embd_norm.weight") if name in self._tensors), None
        )

    def stored(self, tensor: Tensor) -> Tensor:
        """With its own type wherever that fits the shorter rows and the values that it must hold."""
        tensor = replace(tensor, kind=self._source(tensor).kind)
        drawn = is_matrix(tensor.name, tensor.shape) and "eh_proj" not in tensor.name
        for kind in (tensor.kind, Type.Q8_0):
            if (drawn or blocks.can_encode(kind)) and tensor.shape[0] % GGML_QUANT_SIZES[Type(kind)][0] == 0:
                return replace(tensor, kind=kind)
        return replace(tensor, kind=Type.F16)

    def data(self, tensor: Tensor) -> Iterator[bytes]:
        name, (length, *rows) = self._source(tensor).name, tensor.shape
        if "eh_proj" in name:
            yield blocks.encode(np.hstack([np.eye(self._width), 0.05 * np.eye(self._width)]), tensor.kind)
        elif is_matrix(name, tensor.shape):
            deviations = np.full(math.prod(rows), self._deviation(name, length), np.float32)
            if name == self._head:
                deviations *= self._loudness(len(deviations))
            random = np.random.default_rng(seed_of(name))
            for start in range(0, len(deviations), _ROWS_AT_ONCE):
                yield blocks.draw(tensor.kind, length, deviations[start : start + _ROWS_AT_ONCE], random)
        else:
            yield blocks.encode(self._vector(name, tensor), tensor.kind)

    def _source(self, tensor: Tensor) -> Tensor:
        name = _NEXT_N_COPIES.get(tensor.name.split(".", 2)[-1], tensor.name)
        return self._tensors.get(self._head if name == "output.weight" else name, tensor)

    def _deviation(self, name: str, length: int) -> float:
        if name in ("token_embd.weight", "output.weight"):
            return self._vocabulary_deviation(name)
        gain = 1.0
        if name.endswith("ffn_gate_inp.weight"):
            gain = _ROUTER
        elif name.endswith(("attn_q.weight", "attn_q_b.weight")) and "attn_q_norm.weight" not in self._roles:
            gain = self._sharpness()
        elif name.endswith("attn_qkv.weight") and "attn_q.weight" not in self._roles:
            gain = math.sqrt(self._sharpness())
        elif "ffn_down" in name and "exps" in name:
            gain = self._share(name, _EXPERTS) / (self._header.setting("expert_weights_scale") or 1)
        elif "post_ffw_norm.weight" in self._roles:
            gain = 1.0  # the norm that follows sets the size
        elif name.endswith(_MIXERS):
            gain = self._share(name, _MIXING if "attn" in name else _FEED_FORWARD)
        elif "ffn_down" in name or "channel_mix_value" in name:
            gain = self._share(name, _FEED_FORWARD)
        return gain / math.sqrt(length)

    def _vector(self, name: str, tensor: Tensor) -> Any:
        values = seeded(name, tensor.shape)
        if name == self._last_norm:
            # Mixed signs keep a tied embedding from predicting its own token.
            size = _LOGITS / (math.sqrt(self._width) * self._vocabulary_deviation(self._head) * self._logit_scale())
            return np.sign(normal(name, tensor.shape)) * size
        if name.endswith("attn_q_norm.weight"):
            return values * self._sharpness()
        if "post_ffw_norm.weight" in self._roles and re.search(r"\.post_(attention_|ffw_)?norm\.", name):
            return values * self._share(name, _MIXING / 2 if "attention" in name else _FEED_FORWARD / 2)
        if re.search(r"(attn_output|attn_v|ffn_down\w*)\.bias", name):
            return values * self._share(name, 1)
        return np.ones_like(values) if re.search(r"scale\.weight$|\.scale$", name) else values

    def _share(self, name: str, total: float) -> float:
        if (layer_of(name) or 0) >= self._trunk:
            return 0.02
        # The layers that keep their types get half of all, so that a fault of those kernels shows however few they are.
        peers = len(self._plain) if layer_of(name) in self._plain else self._trunk - len(self._plain)
        return total / math.sqrt(peers * (2 if self._plain else 1)) / (self._header.setting("residual_scale") or 1)

    def _sharpness(self) -> float:
        """The gain of queries, where scores are not scaled by the usual 1 / sqrt(head size)."""
        scale = 1.0 if self._header.architecture in ("gemma3n", "gemma4") else self._header.setting("attention.scale")
        heads = self._header.setting("attention.head_count")
        size = self._header.setting("attention.key_length") or self._width / max(np.max(heads or 1), 1)
        return _SHARPNESS / (scale * math.sqrt(size) if scale else 1)

    def _vocabulary_deviation(self, name: str) -> float:
        if name == "output.weight" or not self._last_norm:
            return _LOGITS / math.sqrt(self._width)
        scaled = self._header.architecture.startswith("gemma")
        return 1 / (self._header.setting("embedding_scale") or (math.sqrt(self._width) if scaled else 1))

    def _logit_scale(self) -> float:
        scale = self._header.setting("logit_scale") or 1
        return 1 / scale if self._header.architecture.startswith(("granite", "minicpm")) else scale

    def _loudness(self, count: int) -> Any:
        """Loud are the printable ASCII characters and the first few words."""
        texts = self._header.get("tokenizer.ggml.tokens", [])[:count]
        kinds = dict(enumerate(self._header.get("tokenizer.ggml.token_type", [])))
        plain = [pair for pair in enumerate(texts) if kinds.get(pair[0], TokenType.NORMAL) == TokenType.NORMAL]
        characters = [token for token, text in plain if len(text) == 1 and "!" <= text <= "~"]
        words = [token for token, text in plain if re.fullmatch("[Ġ▁][a-z]{3,}", text)]
        if not characters:
            return np.ones(count, np.float32)
        loudness = np.full(count, _FAINT, np.float32)
        loudness[legible := [token for token, text in plain if re.fullmatch("[!-~Ġ▁Ċ]+", text)]] = _QUIET
        loudness[list(dict.fromkeys(characters + words + legible))[:_LOUD]] = 1
        return loudness
