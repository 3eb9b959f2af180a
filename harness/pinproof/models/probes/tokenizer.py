"""A vocabulary-only GGUF as a model that llama-server loads: the same tokenizer, over weights that are all zero."""

import struct
from pathlib import Path
from typing import IO, Any

import gguf
import numpy as np

from pinproof.models.model import Model
from pinproof.models.probes.writer import finish
from pinproof.system.cache import cached, digest, sha256_of

_WIDTH = 8
_Kind = gguf.GGUFValueType


def tokenizer_probe(vocabulary: Path) -> Model:
    file_name = f"pinproof-{vocabulary.name}"

    def make(folder: Path) -> dict[str, str]:
        _write(folder / file_name, vocabulary)
        return {"sha256": sha256_of(folder / file_name)}

    entry = cached(f"models/tokenizer-{digest(sha256_of(vocabulary), Path(__file__).read_text())[:12]}", make)
    return Model(vocabulary.stem, entry.path / file_name, entry.facts["sha256"], True, "llama")


def _write(path: Path, vocabulary: Path) -> None:
    writer, size = gguf.GGUFWriter(path, "llama"), 0
    with vocabulary.open("rb") as stream:
        *_, count = struct.unpack("<4sIQQ", stream.read(24))
        for _ in range(count):
            key, kind = _read(stream, _Kind.STRING).decode(), _kind(stream)
            inner = _kind(stream) if kind == _Kind.ARRAY else None
            if inner is None:
                value = _read(stream, kind)
            else:
                value = items = [_read(stream, inner) for _ in range(struct.unpack("<Q", stream.read(8))[0])]
                size = len(items) if key == "tokenizer.ggml.tokens" else size
            if key.startswith("tokenizer.ggml."):
                writer.add_key_value(key, value, kind, inner)
    write_silent_model(writer, size)


def write_silent_model(writer: gguf.GGUFWriter, size: int) -> None:
    """Completes a file that has a vocabulary of that size."""
    writer.add_context_length(256)
    writer.add_embedding_length(_WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (size, _WIDTH)}
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (_WIDTH,))
    matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    for name, shape in (shapes | {f"blk.0.{name}": (_WIDTH, _WIDTH) for name in matrices}).items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))
    finish(writer)


def _kind(stream: IO[bytes]) -> _Kind:
    return _Kind(struct.unpack("<I", stream.read(4))[0])


def _read(stream: IO[bytes], kind: _Kind) -> Any:
    """gguf's own reader takes half a minute over a large vocabulary."""
    if kind == _Kind.STRING:
        return stream.read(struct.unpack("<Q", stream.read(8))[0])
    form = "<" + "BbHhIif?  Qqd"[kind]
    return struct.unpack(form, stream.read(struct.calcsize(form)))[0]
