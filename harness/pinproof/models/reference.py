"""The forward pass of the `llama` probe models in numpy: values that no engine produced."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from pinproof.models import vocabulary
from pinproof.oracles.prediction import CANDIDATES, Prediction

_Cache = list[tuple[Any, Any]]  # keys and values of each layer
_QUERY_BLOCK = 64  # bounds the memory of the attention scores


class Reference:
    """Reads the weights back from the GGUF, so that it computes with the same quantized values as an engine."""

    def __init__(self, path: Path) -> None:
        reader = gguf.GGUFReader(path)
        self._weights = {
            tensor.name.removesuffix(".weight"): np.array(gguf.dequantize(tensor.data, tensor.tensor_type), np.float32)
            for tensor in reader.tensors
        }
        keys = ("block_count", "attention.key_length", "rope.freq_base", "attention.layer_norm_rms_epsilon")
        self._layers, self._head, base, self._epsilon = (reader.fields[f"llama.{key}"].contents() for key in keys)
        self._frequencies = float(base) ** (-np.arange(0, self._head, 2) / self._head)

    def logprobs(self, tokens: Sequence[int]) -> Any:
        """Log-probabilities of the token that follows `tokens`."""
        return self._forward(tokens, [])

    def p_yes(self, prompt: str) -> float:
        logprobs = self.logprobs(vocabulary.tokenize(prompt))
        return float(1 / (1 + np.exp(float(logprobs[ord("0")] - logprobs[ord("1")]))))

    def predict(self, prompt: Sequence[int], max_tokens: int) -> Prediction:
        """Greedy generation."""
        cache: _Cache = []
        tokens: list[int] = []
        candidates = []
        while len(tokens) < max_tokens and tokens[-1:] != [vocabulary.EOS]:
            logprobs = self._forward(tokens[-1:] or prompt, cache)
            best = np.argsort(-logprobs)[:CANDIDATES]
            tokens.append(int(best[0]))
            candidates.append(dict(zip(best.tolist(), logprobs[best].tolist(), strict=True)))
        stop = "eos" if tokens[-1] == vocabulary.EOS else "limit"
        text = vocabulary.detokenize(tokens)
        return Prediction(tokens, candidates, text, stop, len(prompt), len(tokens), source="the numpy reference")

    def _forward(self, tokens: Sequence[int], cache: _Cache) -> Any:
        weights = self._weights
        start = len(cache[0][0]) if cache else 0
        positions = np.arange(start, start + len(tokens))
        turns = np.exp(1j * np.outer(positions, self._frequencies)).astype(np.complex64)
        state = weights["token_embd"][list(tokens)]
        for layer in range(self._layers):
            block = f"blk.{layer}."
            normed = self._norm(state, block + "attn_norm")
            keys = self._rotate(normed @ weights[block + "attn_k"].T, turns)[:, 0]
            values = normed @ weights[block + "attn_v"].T
            if start:
                keys, values = np.vstack([cache[layer][0], keys]), np.vstack([cache[layer][1], values])
            cache[layer : layer + 1] = [(keys, values)]
            if layer == self._layers - 1:  # only the last position is read
                state, normed, turns, positions = state[-1:], normed[-1:], turns[-1:], positions[-1:]
            queries = self._rotate(normed @ weights[block + "attn_q"].T, turns)
            state = state + self._attend(queries, positions, keys, values) @ weights[block + "attn_output"].T
            normed = self._norm(state, block + "ffn_norm")
            gate, up = normed @ weights[block + "ffn_gate"].T, normed @ weights[block + "ffn_up"].T
            state = state + (gate / (1 + np.exp(-gate)) * up) @ weights[block + "ffn_down"].T
        logits = weights["output"] @ self._norm(state, "output_norm")[0]
        logits -= logits.max()
        return logits - np.log(np.exp(logits).sum())

    def _norm(self, rows: Any, name: str) -> Any:
        return rows / np.sqrt((rows * rows).mean(axis=-1, keepdims=True) + self._epsilon) * self._weights[name]

    def _rotate(self, rows: Any, turns: Any) -> Any:
        """Rotary positions: each adjacent pair of channels is one complex number."""
        pairs = rows.reshape(len(rows), -1, self._head).view(np.complex64)
        return (pairs * turns[:, None]).view(np.float32)

    def _attend(self, queries: Any, positions: Any, keys: Any, values: Any) -> Any:
        mixed = []
        for first in range(0, len(queries), _QUERY_BLOCK):
            rows = slice(first, first + _QUERY_BLOCK)
            scores = queries[rows].transpose(1, 0, 2) @ keys.T / np.float32(np.sqrt(self._head))
            scores[:, np.arange(len(keys)) > positions[rows, None]] = -np.inf
            shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
            mixed.append((shares / shares.sum(axis=-1, keepdims=True) @ values).transpose(1, 0, 2))
        return np.concatenate(mixed).reshape(len(queries), -1)
