"""A user's model: a GGUF file, `hf:REPO[:FILE]`, or `twin:` before either."""

from pathlib import Path
from typing import Any

from pinproof.builds.pin import Build, Pin
from pinproof.config.pins_file import load_pins
from pinproof.config.split import unsplit
from pinproof.errors import BadInput
from pinproof.models.header import Header, read_file
from pinproof.models.hub import from_hub
from pinproof.models.hub_header import NoGguf, hub_header
from pinproof.models.model import Model
from pinproof.models.probes.embedders import Encoder
from pinproof.models.probes.named import probe
from pinproof.models.shards import whole_header
from pinproof.models.twins.twin import twin_of
from pinproof.system import resources
from pinproof.system.cache import cached, digest, sha256_of, stamp_of
from pinproof.system.files import user_path

TWIN = "twin:"
_UNQUANTIZED_FILE_TYPES = (0, 1, 32)


def own_model(spec: str, shaper: Pin | None = None) -> Model:
    """`shaper` is the llama.cpp whose loader gives a twin its shapes: OLD, in a diff."""
    if spec == "probe:encoder":
        return Encoder().model
    if spec.startswith("probe:"):
        return probe(spec.removeprefix("probe:"))
    if spec.startswith(TWIN):
        path = twin_of(*_header_of(spec.removeprefix(TWIN)), lambda: _shaping_build(shaper))
    else:
        path = from_hub(spec) if spec.startswith("hf:") else user_path(spec)
    metadata = read_metadata(path)
    architecture = str(metadata.get("general.architecture", ""))
    keeps_state = any(part in key for key in metadata for part in (".ssm.", ".wkv.", ".shortconv.", "sliding_window"))
    return Model(
        name=path.name,
        path=path,
        sha256=checksum_of(path),
        is_probe=False,
        architecture=architecture,
        has_next_n=bool(metadata.get(f"{architecture}.nextn_predict_layers")),
        quantized=metadata.get("general.file_type", 0) not in _UNQUANTIZED_FILE_TYPES,
        can_cut_back=not keeps_state,
    )


def checksum_of(path: Path) -> str:
    """A model is large, so it is read once for as long as it does not change."""
    key = digest(str(path.resolve()), stamp_of(path))[:16]
    return str(cached(f"checksums/{key}", lambda folder: {"sha256": sha256_of(path)}).facts["sha256"])


def read_metadata(path: Path) -> dict[str, Any]:
    """The scalar metadata, with None for each array."""
    values = read_file(path, tensors=False).values
    return {key: value.content if value.item_kind is None else None for key, value in values.items()}


def _header_of(spec: str) -> tuple[Header, str, Path | None]:
    if not spec or spec.startswith((TWIN, "probe:")):
        raise BadInput(f"bad model {TWIN}{spec}; write twin:PATH or twin:hf:REPO[:FILE]")
    try:
        if spec.startswith("hf:"):
            return *hub_header(spec), None
        path = user_path(spec)
    except NoGguf:
        path = from_hub(spec)  # a checkpoint has a header only once it is converted
    return whole_header(path.name, lambda name: read_file(path.with_name(name))), unsplit(path.name), path


def _shaping_build(pin: Pin | None) -> Build:
    """An image or a URL has no loader that we can run, so the packaged pin stands in."""
    if pin and (build := pin.install()).server:
        return build
    return load_pins(resources.PINS).pins["llama"].install()
