"""A probe that writes whatever its prompt dictates, so one server can play any number of replies.

Its one attention head looks a fixed distance back. Where it finds the cue `^3c;` it writes token 0x3c, and where it
finds anything else it ends its turn. Cues are plain ASCII, so a template carries them unchanged. When a grammar bars
the dictated token it prefers to end, then to close a JSON value, and it goes on with the next cue.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import gguf
import numpy as np

from pinproof.models.model import Model
from pinproof.models.probes.writer import finish
from pinproof.system.cache import cached, digest, sha256_of

BOS_TEXT, EOS_TEXT = "<|text_start|>", "<|text_end|>"  # engines give `</s>` a meaning of their own
_MERGED, _BOS, _EOS, _FIRST_TAG = 256, 257, 258, 259  # a byte-pair vocabulary needs one merge
_WIDTH, _HEAD, _BITS, _ROPE_BASE, _SHARPNESS = 64, 32, 10, 100.0, 24
_CLOSERS = (_EOS, *b'"}]')
_CODE = _BITS + len(_CLOSERS)
MAX_TAGS = (1 << _BITS) - _FIRST_TAG


def _cue(token: int) -> str:
    return f"^{token:x};"


@dataclass(frozen=True)
class Parrot:
    template: str
    tags: tuple[str, ...]  # single tokens, as in the vocabulary of the template's own model
    phrases: tuple[str, ...]  # single tokens that it only reads, which keep prompts short
    distance: int

    @cached_property
    def _splitter(self) -> re.Pattern[bytes]:
        longest_first = sorted(self.tags, key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, longest_first), "."]).encode(), re.DOTALL)

    def tokens(self, text: str | bytes) -> list[int]:
        pieces = self._splitter.findall(text if isinstance(text, bytes) else text.encode())
        return [piece[0] if len(piece) == 1 else _FIRST_TAG + self.tags.index(piece.decode()) for piece in pieces]

    def dictation(self, parts: Sequence[str | bytes], followed_by: int) -> str | None:
        """The cues for a prompt that has so many tokens after them. The model tries to end after each part.

        None if they are too long.
        """
        tokens = [token for part in parts for token in (*self.tokens(part), _EOS)]
        room = self.distance - followed_by - len(tokens)
        return "".join(map(_cue, tokens)) + "." * room if room >= 0 else None

    def model(self, name: str) -> Model:
        file_name = f"pinproof-parrot-{name}.gguf"

        def make(folder: Path) -> dict[str, str]:
            self._write(folder / file_name)
            return {"sha256": sha256_of(folder / file_name)}

        entry = cached(f"models/parrot-{digest(name, self, Path(__file__).read_text())[:12]}", make)
        return Model(f"parrot-{name}", entry.path / file_name, entry.facts["sha256"], True, "llama")

    def _write(self, path: Path) -> None:
        spoken = _FIRST_TAG + len(self.tags)
        letters = gguf.vocab.bytes_to_unicode()
        texts = [*(letters[byte] for byte in range(256)), letters[0] * 2, BOS_TEXT, EOS_TEXT, *self.tags]
        texts += [*map(_cue, range(spoken)), *self.phrases]
        kinds = [gguf.TokenType.NORMAL] * _BOS + [gguf.TokenType.CONTROL] * 2
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_name("parrot")  # engines change the vocabulary of models with certain names
        writer.add_context_length(32768)
        writer.add_embedding_length(_WIDTH)
        writer.add_block_count(1)
        writer.add_feed_forward_length(_HEAD)
        writer.add_head_count(1)
        writer.add_head_count_kv(1)
        writer.add_key_length(_HEAD)
        writer.add_value_length(_HEAD)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_rope_dimension_count(_HEAD)
        writer.add_rope_freq_base(_ROPE_BASE)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(texts)
        writer.add_token_types(kinds + [gguf.TokenType.USER_DEFINED] * (len(texts) - len(kinds)))
        writer.add_token_merges([f"{letters[0]} {letters[0]}"])
        writer.add_bos_token_id(_BOS)
        writer.add_eos_token_id(_EOS)
        writer.add_add_bos_token(False)
        writer.add_chat_template(self.template)
        for name, values in self._tensors(spoken, len(texts)):
            writer.add_tensor(f"{name}.weight", np.ascontiguousarray(values, np.float32))
        finish(writer)

    def _tensors(self, spoken: int, size: int) -> Iterable[tuple[str, np.ndarray]]:
        """Channel 0 is constant. A cue holds its token's code in the next channels, and the head copies that on."""
        codes = np.zeros((spoken, _CODE))
        codes[:, :_BITS] = (np.arange(spoken)[:, None] >> np.arange(_BITS) & 1) * 2 - 1
        codes[list(_CLOSERS)] = np.eye(_CODE)[_BITS:] * np.sqrt(_BITS)  # as long as the others, for the norm
        read, written = slice(1, 1 + _CODE), slice(1 + _CODE, 1 + 2 * _CODE)
        embeddings, output = np.zeros((2, size, _WIDTH))
        embeddings[:, 0], embeddings[:, read] = 1, codes[_EOS]
        embeddings[spoken : 2 * spoken, read] = codes
        gain = np.sqrt(_WIDTH / (1 + _BITS))  # what the norm multiplies an embedding by

        # The dictated token scores +20, a closer about 0, and a token that is one bit off -20.
        output[:, 0] = -1000
        output[:spoken, written] = 20 * codes
        output[:spoken, 0] = -20 * (_BITS - 1) - 3
        output[[*range(0x21, 0x7F), *range(_FIRST_TAG, spoken)], 0] += 2 + np.linspace(0, 1, 94 + len(self.tags))
        output[list(_CLOSERS), 0] = -np.arange(len(_CLOSERS))
        output[[_MERGED, _BOS], 0] = -1000

        # Rotary positions turn the query and the key into line only at this distance.
        angles = (self.distance - 1) * _ROPE_BASE ** (-np.arange(0, _HEAD, 2) / _HEAD)
        query, key, value = np.zeros((3, _HEAD, _WIDTH))
        query[0::2, 0], query[1::2, 0], key[0::2, 0] = np.cos(angles), -np.sin(angles), 1
        scale = np.sqrt(_SHARPNESS * np.sqrt(_HEAD)) / gain
        mix, silent = np.zeros((_WIDTH, _HEAD)), np.zeros((_HEAD, _WIDTH))
        value[:_CODE, read], mix[written, :_CODE] = np.eye(_CODE) / gain, np.eye(_CODE)
        ones = np.ones(_WIDTH)
        yield from {"token_embd": embeddings, "output": output, "output_norm": ones}.items()
        block = {"attn_norm": ones, "attn_q": query * scale, "attn_k": key * scale, "attn_v": value}
        block |= {"attn_output": mix, "ffn_norm": ones, "ffn_gate": silent, "ffn_up": silent, "ffn_down": silent.T}
        yield from ((f"blk.0.{name}", values) for name, values in block.items())
