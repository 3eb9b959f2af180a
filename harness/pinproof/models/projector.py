"""A tiny vision projector with random weights, which turns an image into a few tokens for the attention probe."""

import base64
import struct
import zlib
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from pinproof.models.writer import finish
from pinproof.pins.cache import cached, digest

_SIDE, _PATCH, _WIDTH, _MODEL_WIDTH = 32, 4, 64, 256
_FILE = "pinproof-projector.gguf"


@cache
def probe_projector() -> Path:
    recipe = digest(Path(__file__).read_text())[:8]
    return cached(f"models/projector-{recipe}", lambda folder: _write(folder / _FILE)).path / _FILE


def image_url(seed: int) -> str:
    """A PNG of noise. It is not compressed, so all have one size in bytes too, and only their pixels differ."""
    rows = np.random.RandomState(seed).randint(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows), 0)
    chunks = [b"IHDR" + struct.pack(">II5B", _SIDE, _SIDE, 8, 2, 0, 0, 0), b"IDAT" + pixels, b"IEND"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


def _write(path: Path) -> None:
    writer, random = gguf.GGUFWriter(path, "clip"), np.random.RandomState(7)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_image_size(_SIDE)
    writer.add_vision_patch_size(_PATCH)
    writer.add_vision_embedding_length(_WIDTH)
    writer.add_vision_feed_forward_length(2 * _WIDTH)
    writer.add_vision_projection_dim(_MODEL_WIDTH)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    shapes: dict[str, tuple[int, ...]] = {
        "v.patch_embd": (_WIDTH, 3, _PATCH, _PATCH),
        **{f"v.blk.0.attn_{name}": (_WIDTH, _WIDTH) for name in ("q", "k", "v", "out")},
        "v.blk.0.ffn_up": (2 * _WIDTH, _WIDTH),
        "v.blk.0.ffn_down": (_WIDTH, 2 * _WIDTH),
    }
    tensors = {f"{name}.weight": random.standard_normal(shape) / 8 for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in shapes.items()}
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
        tensors |= {f"{name}.weight": np.ones(_WIDTH), f"{name}.bias": np.zeros(_WIDTH)}
    tensors["v.position_embd.weight"] = random.standard_normal(((_SIDE // _PATCH) ** 2, _WIDTH)) / 8
    tensors["mm.soft_emb_norm.weight"] = np.ones(_WIDTH)
    tensors["mm.input_projection.weight"] = random.standard_normal((_WIDTH, _MODEL_WIDTH)) / 8
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    finish(writer)
