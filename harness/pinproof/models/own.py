"""A user's model: a GGUF file, `hf:REPO[:FILE]`, or `twin:` before either."""

from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.errors import BadInput
from pinproof.files import TomlFile, user_path
from pinproof.models.header import Header, read_file
from pinproof.models.hub import from_hub
from pinproof.models.hub_header import NoGguf, hub_header
from pinproof.models.probes import Model, probe
from pinproof.models.shards import whole_header
from pinproof.models.twin import twin_of
from pinproof.pins.build import Build
from pinproof.pins.cache import cached, digest, sha256_of, stamp_of
from pinproof.pins.install import install
from pinproof.pins.pin import Pin, parse_pin
from pinproof.spec.split import unsplit

TWIN = "twin:"
_UNQUANTIZED_FILE_TYPES = (0, 1, 32)


def own_model(spec: str, shaper: Pin | None = None) -> Model:
    """`shaper` is the llama.cpp whose loader gives a twin its shapes: OLD, in a diff."""
    if spec.startswith("probe:"):
        return probe(spec.removeprefix("probe:"))
    if spec.startswith(TWIN):
        path = twin_of(*_header_of(spec.removeprefix(TWIN)), lambda: _shaping_build(shaper))
    else:
        path = from_hub(spec) if spec.startswith("hf:") else user_path(spec)
    metadata = read_metadata(path)
    architecture = str(metadata.get("general.architecture", ""))
    key = digest(str(path.resolve()), stamp_of(path))[:16]
    checksum = cached(f"checksums/{key}", lambda folder: {"sha256": sha256_of(path)}).facts["sha256"]
    keeps_state = any(part in key for key in metadata for part in (".ssm.", ".wkv.", ".shortconv.", "sliding_window"))
    return Model(
        name=path.name,
        path=path,
        sha256=checksum,
        is_probe=False,
        architecture=architecture,
        has_next_n=bool(metadata.get(f"{architecture}.nextn_predict_layers")),
        quantized=metadata.get("general.file_type", 0) not in _UNQUANTIZED_FILE_TYPES,
        can_cut_back=not keeps_state,
    )


def read_metadata(path: Path) -> dict[str, Any]:
    """The scalar metadata, with None for each array."""
    values = read_file(path, tensors=False).values
    return {key: value.content if value.item_kind is None else None for key, value in values.items()}


def _header_of(spec: str) -> tuple[Header, str]:
    if not spec or spec.startswith((TWIN, "probe:")):
        raise BadInput(f"bad model {TWIN}{spec}; write twin:PATH or twin:hf:REPO[:FILE]")
    try:
        if spec.startswith("hf:"):
            return hub_header(spec)
        path = user_path(spec)
    except NoGguf:
        path = from_hub(spec)  # a checkpoint has a header only once it is converted
    return whole_header(path.name, lambda name: read_file(path.with_name(name))), unsplit(path.name)


def _shaping_build(pin: Pin | None) -> Build:
    """An image or a URL has no loader that we can run, so the packaged pin stands in."""
    if pin and (build := install(pin)).server:
        return build
    return install(parse_pin(TomlFile(resources.PINS).data["llama"]))
