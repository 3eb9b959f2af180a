"""Weights of the random probe models, from a seed.

Each output row is the embedding of the token that should precede it, which gives a next-token table. Loud random
attention overrules the table about one time in five, so any damage to the context shows. The NextN layer and the
draft model know the table alone, so their drafts are both accepted and rejected.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinproof.models import vocabulary

Array = NDArray[np.float32]

FEED_FORWARD = 256
WINDOW = 32
RMS_EPSILON = 1e-5
_RESERVED = 8  # the last channels, which no layer writes: a constant, and the states of the count script
_LOGIT_SCALE = 24


@dataclass
class Network:
    architecture: str
    layers: int
    width: int = 256
    heads: int = 2
    rope_base: float = 10000.0
    metadata: dict[str, Any] = field(default_factory=dict)  # keys follow "<architecture>."
    tensors: dict[str, Array] = field(default_factory=dict)

    @property
    def head_size(self) -> int:
        return self.width // self.heads


class _Builder:
    def __init__(self, network: Network) -> None:
        self.network, self.width = network, network.width
        # RandomState's stream is frozen; Generator's may change with numpy, and the goldens with it.
        self.random = np.random.RandomState(7)
        self._embed()

    def _embed(self) -> None:
        embeddings = self.random.standard_normal((vocabulary.SIZE, self.width))
        embeddings[:, -_RESERVED:] = 0
        output = np.zeros_like(embeddings)
        for before, after in pairwise([*(cycle := self.random.permutation(vocabulary.ALPHABET)), cycle[0]]):
            output[after] = embeddings[before] * _LOGIT_SCALE / self.width
        embeddings[:, -1] = 2
        output[~output.any(axis=1), -1] = -16
        chain = map(vocabulary.token_id, [vocabulary.want("count"), *vocabulary.COUNT])
        for channel, (before, after) in enumerate(pairwise(chain), start=self.width - _RESERVED):
            embeddings[before, channel], output[after, channel] = 8, 20
        self.put("token_embd", embeddings)
        self.put("output", output)
        self.norms("", "output_norm")

    def put(self, name: str, values: Any, suffix: str = ".weight") -> None:
        self.network.tensors[name + suffix] = np.asarray(values, dtype=np.float32)

    def norms(self, block: str, *names: str, size: int = 0, gain: float = 1) -> None:
        for name in names:
            self.put(block + name, np.full(size or self.width, gain))

    def matrix(self, rows: int, columns: int, gain: float = 1) -> Any:
        return self.random.standard_normal((rows, columns)) * gain / np.sqrt(columns)

    def residual(self, columns: int, gain: float) -> Any:
        matrix = self.matrix(self.width, columns, gain)
        matrix[-_RESERVED:] = 0
        return matrix

    def attention(self, block: str, gain: float, gated: bool = False, sharpness: float = 1.4) -> None:
        head = self.network.head_size
        self.put(block + "attn_q", self.matrix(self.width * (2 if gated else 1), self.width, sharpness))
        self.put(block + "attn_k", self.matrix(head, self.width, sharpness))
        self.put(block + "attn_v", self.matrix(head, self.width))
        self.put(block + "attn_output", self.residual(self.width, gain))

    def feed_forward(self, block: str, gain: float) -> None:
        self.put(block + "ffn_gate", self.matrix(FEED_FORWARD, self.width))
        self.put(block + "ffn_up", self.matrix(FEED_FORWARD, self.width))
        self.put(block + "ffn_down", self.residual(FEED_FORWARD, gain))

    def next_n(self, block: str) -> None:
        self.network.metadata["nextn_predict_layers"] = 1
        self.put(block + "nextn.eh_proj", np.hstack([np.eye(self.width), 0.05 * np.eye(self.width)]))
        self.norms(block, "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm")


def _llama(network: Network, gains: list[float], sharpness: float = 1.4) -> Network:
    builder = _Builder(network)
    for index, gain in enumerate(gains):
        block = f"blk.{index}."
        builder.norms(block, "attn_norm", "ffn_norm")
        builder.attention(block, gain, sharpness=sharpness)
        builder.feed_forward(block, min(gain, 0.5))
    return network


def attention() -> Network:
    return _llama(Network("llama", layers=2), gains=[3.2, 9.5])


def draft() -> Network:
    return _llama(Network("llama", layers=1), gains=[0.01])


def long_context() -> Network:
    """One narrow layer, so that 114,596 tokens take a minute, with attention sharp enough to matter over that many."""
    return _llama(Network("llama", layers=1, width=64, heads=1, rope_base=1e6), gains=[6], sharpness=2)


def hybrid() -> Network:
    """qwen35: a delta-net layer, whose state cannot be cut back, then attention, then NextN."""
    state, metadata = 128, {"full_attention_interval": 2, "rope.dimension_count": 64}
    network = Network("qwen35", layers=3, metadata={**metadata, "rope.dimension_sections": [11, 11, 10, 0]})
    network.metadata |= {"ssm.conv_kernel": 4, "ssm.state_size": state, "ssm.group_count": 1}
    network.metadata |= {"ssm.time_step_rank": 2, "ssm.inner_size": 2 * state}
    builder = _Builder(network)
    for name, shape in {"attn_qkv": 4 * state, "attn_gate": 2 * state, "ssm_beta": 2, "ssm_alpha": 2}.items():
        builder.put(f"blk.0.{name}", builder.matrix(shape, network.width))
    builder.put("blk.0.ssm_conv1d", builder.matrix(4 * state, 4))
    builder.put("blk.0.ssm_dt", [0, 0], suffix=".bias")
    builder.put("blk.0.ssm_a", [-0.02, -0.1], suffix="")
    builder.norms("blk.0.", "ssm_norm", size=state)
    builder.put("blk.0.ssm_out", builder.residual(2 * state, 3.7))
    for block, gain in {"blk.1.": 15, "blk.2.": 0.01}.items():
        builder.attention(block, gain, gated=True)
        builder.norms(block, "attn_q_norm", "attn_k_norm", size=network.head_size, gain=1.4)
    for block, gain in {"blk.0.": 0.5, "blk.1.": 0.5, "blk.2.": 0.01}.items():
        builder.norms(block, "attn_norm", "post_attention_norm")
        builder.feed_forward(block, gain)
    builder.next_n("blk.2.")
    return network


def hybrid_heeding() -> Network:
    """The hybrid with a NextN layer that attends, so that its drafts show any damage to what it has cached."""
    network = hybrid()
    network.tensors["blk.2.attn_output.weight"] *= 1500
    return network


def hybrid_trunk() -> Network:
    """The hybrid without its NextN layer. It gives the same answers, on builds that cannot load that layer."""
    network = hybrid()
    network.layers = 2
    del network.metadata["nextn_predict_layers"]
    network.tensors = {name: tensor for name, tensor in network.tensors.items() if not name.startswith("blk.2.")}
    return network


def attention_mtp() -> Network:
    """glm4moe: NextN with no recurrent state. Only the NextN layer has experts, so routing never flips on a tie."""
    experts = {"expert_count": 2, "expert_used_count": 1, "expert_shared_count": 1, "expert_gating_func": 2}
    network = Network("glm4moe", layers=3, metadata={**experts, "expert_feed_forward_length": FEED_FORWARD})
    network.metadata |= {"leading_dense_block_count": 2, "expert_weights_scale": 1.0, "expert_weights_norm": True}
    builder = _Builder(network)
    for block, gain in {"blk.0.": 3.2, "blk.1.": 9.5, "blk.2.": 0.01}.items():
        builder.norms(block, "attn_norm", "post_attention_norm")
        builder.attention(block, gain)
        for name, size in {"q": network.width, "k": network.head_size, "v": network.head_size}.items():
            builder.put(f"{block}attn_{name}", np.zeros(size), suffix=".bias")
        builder.feed_forward(block, min(gain, 0.5))
    for name in ("blk.2.ffn_gate", "blk.2.ffn_up", "blk.2.ffn_down"):
        dense = network.tensors.pop(f"{name}.weight")
        builder.put(f"{name}_shexp", dense)
        builder.put(f"{name}_exps", [dense, dense])
    builder.put("blk.2.ffn_gate_inp", builder.matrix(2, network.width))
    builder.put("blk.2.exp_probs_b", [0, 0], suffix=".bias")
    builder.next_n("blk.2.")
    return network


def sliding_window() -> Network:
    """gemma3: five layers that see the last WINDOW tokens, then one that sees all. The middle four are quiet."""
    network = Network("gemma3", layers=6, metadata={"attention.sliding_window": WINDOW})
    builder = _Builder(network)
    network.tensors["token_embd.weight"] /= np.float32(np.sqrt(network.width))  # gemma scales them up again
    for index, gain in enumerate([3, 0.01, 0.01, 0.01, 0.01, 3]):
        block = f"blk.{index}."
        builder.norms(block, "attn_norm", "ffn_norm")
        builder.norms(block, "attn_q_norm", "attn_k_norm", size=network.head_size, gain=1.4)
        builder.norms(block, "post_attention_norm", gain=gain)
        builder.norms(block, "post_ffw_norm", gain=gain / 10)
        builder.attention(block, 1)
        builder.feed_forward(block, 1)
    return network


def convolution() -> Network:
    """lfm2: a short convolution, whose state cannot be cut back, then attention."""
    taps = 4
    network = Network("lfm2", layers=2, metadata={"shortconv.l_cache": taps, "attention.head_count_kv": [0, 1]})
    builder = _Builder(network)
    network.tensors["token_embd_norm.weight"] = network.tensors.pop("output_norm.weight")
    builder.put("blk.0.shortconv.conv", builder.matrix(network.width, taps))
    builder.put("blk.0.shortconv.in_proj", builder.matrix(3 * network.width, network.width))
    builder.put("blk.0.shortconv.out_proj", builder.residual(network.width, 1.5))
    builder.attention("blk.1.", 9.5)
    builder.norms("blk.1.", "attn_q_norm", "attn_k_norm", size=network.head_size, gain=1.4)
    for block in ("blk.0.", "blk.1."):
        builder.norms(block, "attn_norm", "ffn_norm")
        builder.feed_forward(block, 0.5)
    return network


def wide_cache() -> Network:
    """Few weights, but 128 KiB of KV cache for each token."""
    heads, head_size = 256, 128
    sizes = dict.fromkeys(("attention.key_length", "attention.value_length", "rope.dimension_count"), head_size)
    network = Network("llama", layers=1, width=32, heads=heads, metadata={**sizes, "attention.head_count_kv": heads})
    builder = _Builder(network)
    builder.norms("blk.0.", "attn_norm", "ffn_norm")
    for name in ("attn_q", "attn_k", "attn_v"):
        builder.put(f"blk.0.{name}", builder.matrix(heads * head_size, network.width))
    builder.put("blk.0.attn_output", builder.residual(heads * head_size, 0.01))
    builder.feed_forward("blk.0.", 0.01)
    return network


POISON = "\u00a7"  # no control token, since a proxy may rightly leave those in a user's text unparsed


def poisoned(network: Network) -> Network:
    """The last byte of `POISON` now makes every logit NaN, as a failing device does."""
    network.tensors["token_embd.weight"][vocabulary.tokenize(POISON)[-1]] = np.nan
    return network
