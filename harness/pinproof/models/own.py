"""A user's model: a GGUF file, `hf:REPO[:FILE]`, or `twin:` before either."""

import json
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.errors import BadInput, CannotVerify
from pinproof.files import TomlFile, user_path
from pinproof.models.convert import convert_llama
from pinproof.models.header import Header, read_file
from pinproof.models.hub_header import NoGguf, hub_header
from pinproof.models.probes import Model, probe
from pinproof.models.shards import unsplit, whole_header
from pinproof.models.twin import twin_of
from pinproof.pins.build import Build
from pinproof.pins.cache import cached, digest, sha256_of
from pinproof.pins.install import install
from pinproof.pins.pin import Pin, parse_pin
from pinproof.progress import say

TWIN = "twin:"
_UNQUANTIZED_FILE_TYPES = (0, 1, 32)


def own_model(spec: str, shaper: Pin | None = None) -> Model:
    """`shaper` is the llama.cpp whose loader gives a twin its shapes: OLD, in a diff."""
    if spec.startswith("probe:"):
        return probe(spec.removeprefix("probe:"))
    if spec.startswith(TWIN):
        path = twin_of(*_header_of(spec.removeprefix(TWIN)), lambda: _shaping_build(shaper))
    else:
        path = _from_hub(spec) if spec.startswith("hf:") else user_path(spec)
    metadata = read_metadata(path)
    architecture = str(metadata.get("general.architecture", ""))
    status = path.stat()
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns)[:16]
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
        path = _from_hub(spec)  # a checkpoint has a header only once it is converted
    return whole_header(path.name, lambda name: read_file(path.with_name(name))), unsplit(path.name)


def _shaping_build(pin: Pin | None) -> Build:
    """An image or a URL has no loader that we can run, so the packaged pin stands in."""
    if pin and (build := install(pin)).server:
        return build
    return install(parse_pin(TomlFile(resources.PINS).data["llama"]))


def _from_hub(spec: str) -> Path:
    repository, _, file_name = spec.removeprefix("hf:").partition(":")

    def make(folder: Path) -> dict[str, Any]:
        import huggingface_hub as hub
        from huggingface_hub import errors

        def download(name: str) -> Path:
            say(f"downloading {name} of {repository}")
            return Path(hub.hf_hub_download(repository, name, local_dir=folder))

        try:
            if file_name.endswith(".gguf"):
                return {"file": str(download(file_name).relative_to(folder))}
            names = hub.list_repo_files(repository)
            offered = [name for name in names if name.endswith(".gguf") and file_name.lower() in name.lower()]
            if len(offered) == 1:
                return {"file": str(download(offered[0]).relative_to(folder))}
            if offered or "model.safetensors" not in names or file_name.lower() not in ("", "f16", "q8_0"):
                choices = ", ".join(offered) or "F16 or Q8_0, if it has a model.safetensors"
                raise BadInput(f"{spec} does not name one GGUF; write hf:{repository}:FILE, with FILE one of {choices}")
            parts = [download(name) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")]
            weights, precision = download("model.safetensors"), file_name.lower() or "f16"
        except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError) as error:
            raise BadInput(f"cannot find {spec}: {str(error).splitlines()[0]}") from None
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, ConnectionError) as error:
            raise CannotVerify(f"cannot download {spec}: {str(error).splitlines()[0]}") from None
        target = folder / f"{repository.rpartition('/')[2]}-{precision.upper()}.gguf"
        config, tokenizer, chat = (json.loads(part.read_bytes()) for part in parts)
        convert_llama(weights, config, tokenizer, chat, target, precision)
        weights.unlink()
        return {"file": target.name}

    entry = cached(f"models/hf-{digest(repository, file_name)[:12]}", make)
    return entry.path / entry.facts["file"]
