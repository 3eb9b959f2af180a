"""A twin: a small model with another's architecture, layers, quant types, tokenizer and template, from its header."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType as Type

from pinproof.builds.pin import Build
from pinproof.errors import BadInput, CannotVerify
from pinproof.models.header import Header, Tensor
from pinproof.models.loader import (
    Accepted,
    MissingKey,
    MissingTensor,
    Refusal,
    UnknownArchitecture,
    WrongShape,
    ask_loader,
)
from pinproof.models.seeded import layer_of, role_of
from pinproof.models.twins import blocks
from pinproof.models.twins.depth import lightened, plain_layers
from pinproof.models.twins.shrink import shrink
from pinproof.models.twins.weights import TwinWeights
from pinproof.system.cache import cached, digest, readers_of
from pinproof.system.progress import say

_RECIPE = ("blocks.py", "depth.py", "../header.py", "../seeded.py", "shrink.py", "twin.py", "weights.py")
_MAX_LOADS = 200


def twin_of(original: Header, name: str, source: Path | None, shaper: Callable[[], Build]) -> Path:
    """The cached twin. `shaper` gives the build to ask for shapes; any build that accepts them gives the same file."""
    _require_a_model(original, name)
    file_name = f"twin-{name.removesuffix('.gguf')}.gguf"

    def make(folder: Path) -> None:
        say(f"making a twin of {name}")
        header = _shaped(original, name, shaper())
        if plain := plain_layers(header):
            say(f"the twin is deep, so {len(plain)} layers that repeat the quant types of others get the quicker Q8_0")
            header.tensors = [lightened(tensor, plain) for tensor in header.tensors]
        weights = TwinWeights(header, plain)
        stored = list(map(weights.stored, header.tensors))
        if changed := {role_of(new.name) for new, old in zip(stored, header.tensors, strict=True) if new != old}:
            say(f"the twin has another quant type than {name} for {', '.join(sorted(changed))}")
        Header(header.values, stored).write(folder / file_name, weights.data)

    recipe = [(Path(__file__).parent / source).read_text(encoding="utf-8") for source in _RECIPE]
    key = digest(hashlib.sha256(original.encoded()).hexdigest(), file_name, recipe, readers_of(source))[:16]
    return cached(f"models/twin-{key}", make, source=source).path / file_name


def _require_a_model(header: Header, name: str) -> None:
    for key in ("general.architecture", f"{header.architecture}.embedding_length", "tokenizer.ggml.tokens"):
        if not header.get(key):
            raise BadInput(f"cannot make a twin of {name}: its header has no {key}, so it is not a language model")
    for key in ("embedding_length", "block_count", "attention.head_count", "attention.head_count_kv"):
        sizes = header.setting(key, 0)
        if not all(type(size) is int and size >= 0 for size in (sizes if isinstance(sizes, list) else [sizes])):
            raise BadInput(f"cannot make a twin of {name}: its {key} is {sizes!r}, not a whole number")
    if not header.tensors:
        raise BadInput(f"cannot make a twin of {name}: its header lists no tensor")
    for tensor in header.tensors:
        if not blocks.can_draw(tensor.kind):
            kind = Type(tensor.kind).name if tensor.kind in list(Type) else f"number {tensor.kind}"
            raise BadInput(f"cannot make a twin of {name}: pinproof cannot write {tensor.name}'s quant type, {kind}")


def _shaped(original: Header, name: str, build: Build) -> Header:
    twin, before = shrink(original), {tensor.name: tensor for tensor in original.tensors}
    vocabulary_size = len(original.get("tokenizer.ggml.tokens"))
    for _ in range(_MAX_LOADS):
        match ask_loader(build, twin, vocabulary_size):
            case Accepted(0):
                return twin
            case WrongShape(wrong, expected):
                twin.tensors = [
                    replace(tensor, shape=expected) if _follows(before[tensor.name], before[wrong]) else tensor
                    for tensor in twin.tensors
                ]
                continue
            case UnknownArchitecture():
                reason = f"it does not know the {original.architecture} architecture"
            case Accepted(unused):
                reason = f"it has no use for {unused} of the model's tensors"
            case MissingTensor(missing) | MissingKey(missing):
                reason = f"it wants {missing}, which the model lacks"
            case Refusal(said):
                reason = said
        break
    else:
        reason = f"it still asks for other shapes after {_MAX_LOADS} tries"
    raise CannotVerify(f"the twin of {name} does not load on {build.pin}: {reason}")


def _follows(tensor: Tensor, other: Tensor) -> bool:
    """Whether it is `other`, or the same tensor of a later layer. Loaders go through the layers in order."""
    alike = (role_of(tensor.name), tensor.shape) == (role_of(other.name), other.shape)
    return alike and (layer_of(tensor.name) or 0) >= (layer_of(other.name) or 0)
