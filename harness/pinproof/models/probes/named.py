"""The probe models by name, written to the cache on first use."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pinproof.errors import BadInput
from pinproof.models import vocabulary
from pinproof.models.model import Model
from pinproof.models.probes import weights
from pinproof.models.probes.scripted import scripted
from pinproof.models.probes.writer import write_adapter, write_gguf
from pinproof.system.cache import cached, digest, sha256_of
from pinproof.system.files import suggestion

_NETWORKS: dict[str, Callable[[], weights.Network]] = {
    "attention": weights.attention,
    "hybrid": weights.hybrid,
    "hybrid_trunk": weights.hybrid_trunk,
    "hybrid_heeding": weights.hybrid_heeding,
    "sliding": weights.sliding_window,
    "attention_mtp": weights.attention_mtp,
    "convolution": weights.convolution,
    "wide_cache": weights.wide_cache,
    "draft": weights.draft,
    "long": weights.long_context,
    "scripted": scripted,
    "poisoned": lambda: weights.poisoned(weights.attention()),
    "poisoned_mtp": lambda: weights.poisoned(weights.attention_mtp()),
    "decision": weights.attention,
    "hybrid_decision": weights.hybrid,
}
PRECISIONS = ("f32", "f16", "q8_0", "q4_k_m")
_RECIPE = ("../vocabulary.py", "weights.py", "scripted.py", "quantize.py", "writer.py", "named.py")


@cache
def probe(name: str) -> Model:
    """A probe model, such as `hybrid` or `attention-q8_0`."""
    family, _, precision = name.partition("-")
    for word, choices in ((family, _NETWORKS), (precision or "f32", PRECISIONS)):
        if word not in choices:
            raise BadInput(f"no probe model {name!r}; {suggestion(word, choices)}")
    file_name = f"pinproof-{name}.gguf"

    def make(folder: Path) -> dict[str, object]:
        network = _NETWORKS[family]()
        write_gguf(folder / file_name, network, precision or "f32", decision=family.endswith("decision"))
        return {
            "sha256": sha256_of(folder / file_name),
            "architecture": network.architecture,
            "has_next_n": "nextn_predict_layers" in network.metadata,
            "quantized": precision.startswith("q"),
            "can_cut_back": network.architecture not in ("qwen35", "gemma3", "lfm2"),
        }

    recipe = digest([(Path(__file__).parent / source).read_text() for source in _RECIPE])
    entry = cached(f"models/{name}-{recipe[:8]}", make)
    return Model(name, entry.path / file_name, is_probe=True, **entry.facts)


def trunk_in_place_of(model: Model, log: str) -> Model | None:
    """The same probe without its NextN layer, if the log says that the build took that layer for an ordinary one."""
    family, dash, precision = model.name.partition("-")
    stumbled = model.is_probe and family == "hybrid" and "tensor 'blk.2.ssm_" in log
    return probe(f"hybrid_trunk{dash}{precision}") if stumbled else None


def probe_with_tokens(*texts: str) -> tuple[Model, list[int]]:
    """The attention probe with these texts as tokens, and their ids, so that a logit bias can make it write them."""
    extra = [text for text in dict.fromkeys(texts) if text.encode() not in vocabulary.PIECES]
    ids = {text: vocabulary.SIZE - len(extra) + index for index, text in enumerate(extra)}

    def make(folder: Path) -> dict[str, object]:
        write_gguf(folder / "pinproof-tokens.gguf", weights.attention(), extra=extra)
        return {"sha256": sha256_of(folder / "pinproof-tokens.gguf")}

    entry = cached(f"models/tokens-{digest(extra, probe('attention').sha256)[:8]}", make)
    model = Model("tokens", entry.path / "pinproof-tokens.gguf", entry.facts["sha256"], True, "llama")
    return model, [ids[text] if text in ids else vocabulary.token_id(text) for text in texts]


def probe_named_by(path: str) -> Model | None:
    """The probe that somebody else's server runs, going by the name of its file."""
    found = re.search(rf"pinproof-(({'|'.join(_NETWORKS)})(-({'|'.join(PRECISIONS)}))?)\.gguf$", path)
    return probe(found[1]) if found else None


@cache
def probe_adapter() -> Path:
    """A LoRA adapter for the attention probe that is loud enough to change its answers."""
    recipe = digest(Path(__file__).with_name("writer.py").read_text())
    entry = cached(f"models/adapter-{recipe[:8]}", lambda folder: write_adapter(folder / "pinproof-adapter.gguf"))
    return entry.path / "pinproof-adapter.gguf"
