"""A spec's GGUF: seeded weights and the probes' vocabulary."""

import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from pinproof.models import header, seeded, vocabulary
from pinproof.models.families.spec import FamilySpec
from pinproof.models.header import Header, Tensor, Value
from pinproof.models.model import Model
from pinproof.system.cache import cached, digest, sha256_of

_QUIET = 0.25  # of the tokens that are not printable, so that the model never writes half a character or stops
_KEPT_WHOLE = re.compile(
    "ffn_gate_inp|conv|position_embd|token_types|attn_rel_b|altup|laurel|per_layer_model|time_mix_(w|a|[vg][12]|decay)"
    r"|_ape|_clip|_res_query|\.loop_|ffn_exp_embd|stream_embd|depth_mem_|cont_"
)
_RECIPE = digest([Path(str(source)).read_text() for source in (__file__, seeded.__file__, header.__file__)])


def weights(spec: FamilySpec, name: str) -> Any:
    if name in spec.constants:
        return np.array(spec.constants[name], np.float32)
    values = seeded.seeded(name, spec.shapes[name])
    if name == ("output.weight" if "output.weight" in spec.shapes else "token_embd.weight"):
        values[np.isin(np.arange(len(values)), vocabulary.ALPHABET, invert=True)] *= _QUIET
    return values


def header_of(spec: FamilySpec, precision: Type = Type.F32) -> Header:
    metadata = {spec.architecture * key.startswith(".") + key: value for key, value in spec.metadata.items()}
    values = {"general.architecture": spec.architecture, **metadata, **_tokenizer()}
    tensors = [
        Tensor(name, shape, precision if _is_quantized(name, shape) else Type.F32)
        for name, shape in sorted(spec.shapes.items())
    ]
    return Header({key: Value.of(value) for key, value in values.items()}, tensors)


def write_model(
    spec: FamilySpec, path: Path, precision: Type = Type.F32, expanded: bool = False, nudge: float = 0
) -> Model:
    """`expanded` stores the quantized values as F32. `nudge` moves each router's weights by that fraction."""
    kinds = {tensor.name: Type(tensor.kind) for tensor in header_of(spec, precision).tensors}

    def data(tensor: Tensor) -> list[bytes]:
        values = weights(spec, tensor.name)
        if nudge and tensor.name.endswith("ffn_gate_inp.weight"):
            values += nudge * seeded.seeded(f"nudge.{tensor.name}", tensor.shape)
        stored = gguf.quantize(values, kinds[tensor.name])
        return [(gguf.dequantize(stored, kinds[tensor.name]) if expanded else stored).tobytes()]

    header_of(spec, Type.F32 if expanded else precision).write(path, data)
    return _model(spec, path, sha256_of(path), precision != Type.F32 and not expanded)


def tiny_model(spec: FamilySpec, precision: Type = Type.F32, expanded: bool = False) -> Model:
    """The spec's model, written to the cache on first use."""
    name = spec.name + (precision != Type.F32) * f"-{precision.name.lower()}" + expanded * "-expanded"

    def make(folder: Path) -> dict[str, Any]:
        model = write_model(spec, folder / f"tiny-{name}.gguf", precision, expanded)
        return {"sha256": model.sha256, "quantized": model.quantized}

    entry = cached(f"models/tiny-{name}-{digest(spec.checksum, _RECIPE, vocabulary.PIECES)[:8]}", make)
    return _model(spec, entry.path / f"tiny-{name}.gguf", **entry.facts)


def _model(spec: FamilySpec, path: Path, sha256: str, quantized: bool) -> Model:
    return Model(
        name=path.stem,
        path=path,
        sha256=sha256,
        is_probe=True,
        architecture=spec.architecture,
        quantized=quantized,
        can_cut_back=spec.can_cut_back,
    )


def _is_quantized(name: str, shape: header.Shape) -> bool:
    """As upstream's quantizer chooses: matrices, but for those that operators other than a product read."""
    return seeded.is_matrix(name, shape) and shape[0] % 32 == 0 and not _KEPT_WHOLE.search(name)


def _tokenizer() -> dict[str, Any]:
    letters = gguf.vocab.bytes_to_unicode()

    def spell(piece: bytes) -> str:
        return "".join(letters[byte] for byte in piece)

    control = set(map(vocabulary.token_id, vocabulary.CONTROL_TOKENS))
    kinds = [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in range(vocabulary.SIZE)]
    values = {
        "model": "gpt2",
        "pre": "qwen2",
        "tokens": list(map(spell, vocabulary.PIECES)),
        "token_type": list(map(int, kinds)),
        "merges": [f"{spell(left.encode())} {spell(right.encode())}" for left, right in vocabulary.MERGES],
        "bos_token_id": vocabulary.BOS,
        "eos_token_id": vocabulary.EOS,
        "mask_token_id": vocabulary.SIZE - 1,
        "add_bos_token": True,
        "token_type_count": 2,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()}
