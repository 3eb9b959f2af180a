"""Tiny vision projectors with random weights, which turn an image into a few tokens for a probe."""

import base64
import struct
import zlib
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from pinproof.models.probes.writer import finish
from pinproof.system.cache import cached, digest

_SIDE, _PATCH, _WIDTH = 32, 4, 64
# A wide image's tokens see each other, a grid's take fewer positions, and a bare image has no marks around it.
_TYPES = {"wide": "gemma3", "grid": "qwen2vl_merger", "bare": "mlp"}


@cache
def probe_projector(kind: str = "wide", model_width: int = 256) -> Path:
    name = "projector" + f"-{kind}-{model_width}" * ((kind, model_width) != ("wide", 256))
    recipe, file_name = digest(Path(__file__).read_text())[:8], f"pinproof-{name}.gguf"
    return (
        cached(f"models/{name}-{recipe}", lambda folder: _write(folder / file_name, kind, model_width)).path / file_name
    )


def image_url(seed: int) -> str:
    """A PNG of noise. It is not compressed, so all have one size in bytes too, and only their pixels differ."""
    rows = np.random.RandomState(seed).randint(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows), 0)
    chunks = [b"IHDR" + struct.pack(">II5B", _SIDE, _SIDE, 8, 2, 0, 0, 0), b"IDAT" + pixels, b"IEND"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


def _write(path: Path, kind: str, model_width: int) -> None:
    writer, random = gguf.GGUFWriter(path, "clip"), np.random.RandomState(7)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(_TYPES[kind])
    writer.add_vision_image_size(_SIDE)
    writer.add_vision_patch_size(patch := _PATCH * (4 if kind == "bare" else 1))
    writer.add_vision_embedding_length(_WIDTH)
    writer.add_vision_feed_forward_length(2 * _WIDTH)
    writer.add_vision_projection_dim(model_width)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    shapes: dict[str, tuple[int, ...]] = {
        "v.patch_embd": (_WIDTH, 3, patch, patch),
        **{f"v.blk.0.attn_{name}": (_WIDTH, _WIDTH) for name in ("q", "k", "v", "out")},
        "v.blk.0.ffn_up": (2 * _WIDTH, _WIDTH),
        "v.blk.0.ffn_down": (_WIDTH, 2 * _WIDTH),
    }
    tensors = {f"{name}.weight": random.standard_normal(shape) / 8 for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in shapes.items()}
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
        tensors |= {f"{name}.weight": np.ones(_WIDTH), f"{name}.bias": np.zeros(_WIDTH)}
    positions = (_SIDE // patch) ** 2 + (kind == "bare")
    more: dict[str, tuple[int, ...]] = {} if kind == "grid" else {"v.position_embd.weight": (positions, _WIDTH)}
    tensors |= {name: random.standard_normal(shape) / 8 for name, shape in more.items()}
    if kind == "wide":
        tensors["mm.soft_emb_norm.weight"] = np.ones(_WIDTH)
        more = {"mm.input_projection.weight": (_WIDTH, model_width)}
    else:
        del tensors["v.patch_embd.bias"]
        merged = _WIDTH * (4 if kind == "grid" else 1)
        more = {"mm.0.weight": (model_width, merged), "mm.2.weight": (model_width, model_width)}
        more |= dict.fromkeys(("mm.0.bias", "mm.2.bias"), (model_width,))
        more |= {"v.patch_embd.weight.1": shapes["v.patch_embd"]} if kind == "grid" else {"v.class_embd": (_WIDTH,)}
    tensors |= {name: random.standard_normal(shape) / 8 for name, shape in more.items()}
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    finish(writer)
