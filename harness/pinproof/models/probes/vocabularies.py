"""Small vocabularies of every kind. Each pair of characters is a token, so the tokens show where a text was split."""

import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gguf

from pinproof.models.model import Model
from pinproof.models.probes.tokenizer import write_silent_model
from pinproof.system.cache import cached, digest, sha256_of

# By the classes that pre-tokenizers tell apart.
CHARACTERS = {
    "lower": "aelst\u00e9\u044f",
    "upper": "AST\u00c9\u01c5",
    "other letters": "\u6f6e\u3042\u30ab\ud55c\u0e01\u0915\u02b0",
    "marks": "\u0301\u093f\u0e31",
    "digits": "07\u0663\u00b2",
    "punctuation": "'.,_-/(\u3002",
    "symbols": "~$+<^`|\u20ac\U0001f30a",
    "spaces": "  \n\r\t\u00a0\u3000",
    "others": "\u200d\x7f",
}
_ALPHABET = sorted(set("".join(CHARACTERS.values())))
_SPACE = "\u2581"
_BYTES = {letter: byte for byte, letter in gguf.vocab.bytes_to_unicode().items()}
_NORMAL, _UNKNOWN, _CONTROL, _BYTE = (int(gguf.TokenType[name]) for name in ("NORMAL", "UNKNOWN", "CONTROL", "BYTE"))


@dataclass(frozen=True)
class Vocabulary:
    kind: str  # llama.cpp's name for it
    tokens: tuple[str, ...]
    merges: tuple[tuple[str, str], ...] = ()

    def spelling(self, token: int) -> str:
        text = self.tokens[token]
        if self.kind != "gpt2":
            return text
        return bytes(_BYTES[letter] for letter in text).decode(errors="backslashreplace")

    @property
    def scores(self) -> list[float]:
        """A pair is likelier than its two characters, and no two ways of cutting a text tie."""
        return [-4 - index * 7919 % 4099 / 4099 for index in range(len(self.tokens))]


def _pairs(units: list[str]) -> list[tuple[str, str]]:
    """In an order that favours no side."""
    return sorted(itertools.product(units, units), key=digest)


@cache
def vocabulary_of(kind: str) -> Vocabulary:
    special, in_bytes = ["<unk>", "<s>", "</s>", "<pad>"], [f"<0x{byte:02X}>" for byte in range(256)]
    if kind == "gpt2":
        letters = gguf.vocab.bytes_to_unicode()
        units = ["".join(letters[byte] for byte in each.encode()) for each in _ALPHABET]
        merges = list(dict.fromkeys((unit[:at], unit[at]) for unit in units for at in range(1, len(unit))))
        merges += _pairs(units)
        return Vocabulary(kind, (*special, *letters.values(), *map("".join, merges)), tuple(merges))
    if kind == "rwkv":
        texts = [*(bytes([byte]) for byte in range(256)), *("".join(pair).encode() for pair in _pairs(_ALPHABET))]
        return Vocabulary(kind, (*special, *("".join(f"\\x{byte:02x}" for byte in text) for text in texts)))
    units = _ALPHABET if kind.startswith("plamo") else [each.replace(" ", _SPACE) for each in _ALPHABET]
    pieces = [*units, *map("".join, _pairs(units))]
    if kind == "bert":
        pieces = [start + piece for piece in pieces if _SPACE not in piece for start in (_SPACE, "")]
    spelt = in_bytes if kind not in ("bert", "t5") else []
    return Vocabulary(kind, (*special, *spelt, *pieces), tuple(_pairs(units)) if kind == "gemma4" else ())


@cache
def vocabulary_probe(kind: str) -> Model:
    words, file_name = vocabulary_of(kind), f"pinproof-vocabulary-{kind}.gguf"

    def make(folder: Path) -> dict[str, str]:
        writer = gguf.GGUFWriter(folder / file_name, "llama")
        writer.add_tokenizer_model(kind)
        writer.add_tokenizer_pre("default")
        writer.add_token_list(words.tokens)
        writer.add_token_scores(words.scores)
        kinds = [_BYTE if each.startswith("<0x") else _NORMAL for each in words.tokens[4:]]
        writer.add_token_types([_UNKNOWN, _CONTROL, _CONTROL, _CONTROL, *kinds])
        if words.merges:
            writer.add_token_merges([" ".join(pair) for pair in words.merges])
        for role, token in {"unknown": 0, "bos": 1, "eos": 2, "seperator": 2, "padding": 3, "mask": 3}.items():
            writer.add_uint32(f"tokenizer.ggml.{role}_token_id", token)
        writer.add_add_space_prefix(False)
        write_silent_model(writer, len(words.tokens))
        return {"sha256": sha256_of(folder / file_name)}

    entry = cached(f"models/vocabulary-{kind}-{digest(Path(__file__).read_text())[:8]}", make)
    return Model(f"vocabulary-{kind}", entry.path / file_name, entry.facts["sha256"], True, "llama")
