"""Two models that embed, each with its numpy forward pass: the attention probe, and a tiny BERT that also ranks."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import gguf
import numpy as np

from pinproof.models import vocabulary
from pinproof.models.model import Model
from pinproof.models.probes.named import probe
from pinproof.models.probes.writer import finish
from pinproof.models.reference import Reference
from pinproof.system.cache import cached, digest, sha256_of

WORDS = "high low tide at in the port of oban wick is noon dusk ferry sails when fog lifts".split()  # noqa: SIM905
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_CLS, _SEP, _WIDTH, _POSITIONS, _LAYERS, _EPSILON = 2, 3, 64, 512, 2, 1e-5


class Embedder(Protocol):
    model: Model

    def states(self, text: str) -> Any:
        """The last hidden state of each token of the text, with the special tokens that the model adds."""


class Decoder(Reference):
    def __init__(self) -> None:
        self.model = probe("attention")
        super().__init__(self.model.path)

    def states(self, text: str) -> Any:
        weights, tokens = self._weights, [vocabulary.BOS, *vocabulary.tokenize(text)]
        positions = np.arange(len(tokens))
        turns = np.exp(1j * np.outer(positions, self._frequencies)).astype(np.complex64)
        state = weights["token_embd"][tokens]
        for block in (f"blk.{layer}." for layer in range(self._layers)):
            normed = self._norm(state, block + "attn_norm")
            queries, keys = (self._rotate(normed @ weights[f"{block}attn_{name}"].T, turns) for name in "qk")
            mixed = self._attend(queries, positions, keys[:, 0], normed @ weights[block + "attn_v"].T)
            state = state + mixed @ weights[block + "attn_output"].T
            normed = self._norm(state, block + "ffn_norm")
            gate, up = normed @ weights[block + "ffn_gate"].T, normed @ weights[block + "ffn_up"].T
            state = state + (gate / (1 + np.exp(-gate)) * up) @ weights[block + "ffn_down"].T
        return self._norm(state, "output_norm")


class Encoder:
    """Its texts are made of WORDS."""

    def __init__(self) -> None:
        random = np.random.RandomState(7)
        rows = {"token_embd": len(_SPECIAL + WORDS), "token_types": 2, "position_embd": _POSITIONS}
        weights = {f"{name}.weight": random.standard_normal((count, _WIDTH)) for name, count in rows.items()}
        blocks = [f"blk.{layer}." for layer in range(_LAYERS)]
        layers = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")
        for name in ["cls", "cls.output", *(block + layer for block in blocks for layer in layers)]:
            size = 1 if name == "cls.output" else _WIDTH
            weights[f"{name}.weight"] = random.standard_normal((size, _WIDTH)) * 1.4 / np.sqrt(_WIDTH)
            weights[f"{name}.bias"] = random.standard_normal(size) / 10
        norms = [block + name for block in blocks for name in ("attn_output_norm", "layer_output_norm")]
        for name in ["token_embd_norm", *norms]:
            weights[f"{name}.weight"], weights[f"{name}.bias"] = [[1], [0]] + random.standard_normal((2, _WIDTH)) / 10
        self._weights, self._blocks = weights, blocks
        entry = cached(f"models/encoder-{digest(Path(__file__).read_text())[:8]}", self._write)
        self.model = Model("encoder", entry.path / "pinproof-encoder.gguf", entry.facts["sha256"], True, "bert")

    def states(self, text: str) -> Any:
        return self._forward([_CLS, *self._tokens(text), _SEP])

    def score(self, query: str, document: str) -> float:
        """The pair is laid out as XLM-RoBERTa's rerankers have it."""
        first = self._forward([_CLS, *self._tokens(query), _SEP, _SEP, *self._tokens(document), _SEP])[0]
        return float(self._linear(np.tanh(self._linear(first, "cls")), "cls.output")[0])

    @staticmethod
    def _tokens(text: str) -> list[int]:
        return [len(_SPECIAL) + WORDS.index(word) for word in text.split()]

    def _linear(self, rows: Any, name: str) -> Any:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, rows: Any, name: str) -> Any:
        scaled = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + _EPSILON)
        return scaled * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def _forward(self, tokens: Sequence[int]) -> Any:
        words, types, places = (
            self._weights[f"{name}.weight"] for name in ("token_embd", "token_types", "position_embd")
        )
        state = self._norm(words[list(tokens)] + types[0] + places[: len(tokens)], "token_embd_norm")
        for block in self._blocks:
            queries, keys, values = (self._linear(state, f"{block}attn_{name}") for name in "qkv")
            shares = np.exp(queries @ keys.T / np.sqrt(_WIDTH))
            mixed = shares / shares.sum(-1, keepdims=True) @ values
            state = self._norm(state + self._linear(mixed, block + "attn_output"), block + "attn_output_norm")
            up = self._linear(state, block + "ffn_up")
            gelu = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
            state = self._norm(state + self._linear(gelu, block + "ffn_down"), block + "layer_output_norm")
        return state

    def _write(self, folder: Path) -> dict[str, str]:
        writer = gguf.GGUFWriter(path := folder / "pinproof-encoder.gguf", "bert")
        writer.add_context_length(_POSITIONS)
        writer.add_embedding_length(_WIDTH)
        writer.add_feed_forward_length(_WIDTH)
        writer.add_block_count(_LAYERS)
        writer.add_head_count(1)
        writer.add_layer_norm_eps(_EPSILON)
        writer.add_causal_attention(False)
        writer.add_tokenizer_model("bert")
        writer.add_token_list([*_SPECIAL, *(f"\u2581{word}" for word in WORDS)])
        writer.add_token_types([gguf.TokenType.CONTROL] * len(_SPECIAL) + [gguf.TokenType.NORMAL] * len(WORDS))
        writer.add_token_type_count(2)
        for name, token in {"padding": 0, "unknown": 1, "bos": _CLS, "eos": _SEP, "seperator": _SEP, "mask": 4}.items():
            writer.add_uint32(f"tokenizer.ggml.{name}_token_id", token)  # "seperator" is how GGUF spells it
        for name in ("bos", "eos", "sep"):
            writer.add_bool(f"tokenizer.ggml.add_{name}_token", True)
        for name, values in self._weights.items():
            writer.add_tensor(name, values.astype(np.float32))
        finish(writer)
        return {"sha256": sha256_of(path)}


@cache
def embedder(name: str) -> Embedder:
    return Encoder() if name == "encoder" else Decoder()
