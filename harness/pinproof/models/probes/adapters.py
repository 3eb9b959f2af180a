"""A LoRA adapter and a control vector that act on the first layers, so that they change what a cache holds."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from pinproof.models.model import Model
from pinproof.models.probes.writer import finish
from pinproof.system.cache import cached, digest

_WIDTH, _HEAD, _RANK, _UNWRITTEN = 256, 128, 8, 8


def _file(name: str, write: Callable[[Path], None]) -> Path:
    recipe, file_name = digest(Path(__file__).read_text())[:8], f"pinproof-{name}.gguf"
    return cached(f"models/{name}-{recipe}", lambda folder: write(folder / file_name)).path / file_name


@cache
def value_adapter(model: Model) -> Path:
    """On the values of the probe's first attention layer."""
    layer = int(model.architecture in ("qwen35", "lfm2"))

    def write(path: Path) -> None:
        writer, random = gguf.GGUFWriter(path, model.architecture), np.random.RandomState(7)
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, _RANK)
        for half, shape in (("a", (_RANK, _WIDTH)), ("b", (_HEAD, _RANK))):
            values = (random.standard_normal(shape) / 7).astype(np.float32)
            writer.add_tensor(f"blk.{layer}.attn_v.weight.lora_{half}", values)
        finish(writer)

    return _file(f"values-{model.architecture}", write)


@cache
def control_vector() -> Path:
    def write(path: Path) -> None:
        writer, values = gguf.GGUFWriter(path, "controlvector"), np.random.RandomState(7).standard_normal(_WIDTH)
        values[-_UNWRITTEN:] = 0
        writer.add_tensor("direction.1", values.astype(np.float32))
        finish(writer)

    return _file("vector", write)
