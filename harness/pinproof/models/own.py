"""A user's model: a GGUF file, or `hf:REPO[:FILE]`."""

import json
import struct
from pathlib import Path
from typing import IO, Any

from pinproof.errors import BadInput, CannotVerify
from pinproof.files import user_path
from pinproof.models.convert import convert_llama
from pinproof.models.probes import Model, probe
from pinproof.pins.cache import cached, digest, sha256_of
from pinproof.progress import say

_SCALARS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_UNQUANTIZED_FILE_TYPES = (0, 1, 32)


def own_model(spec: str) -> Model:
    if spec.startswith("probe:"):
        return probe(spec.removeprefix("probe:"))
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
    """The scalar metadata. gguf's reader makes an array of each token's text, at seconds and 100s of MB."""
    try:
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise BadInput(f"{path} is not a GGUF file")
            _, _, count = struct.unpack("<IQQ", stream.read(20))
            return {_value(stream, _STRING): _value(stream, _value(stream, 4)) for _ in range(count)}
    except OSError as error:
        raise BadInput(f"cannot read the model {path}: {error.strerror}") from None
    except (struct.error, KeyError, OverflowError, ValueError, RecursionError):
        raise BadInput(f"{path} is damaged or cut off: its GGUF header cannot be read") from None


def _value(stream: IO[bytes], kind: int) -> Any:
    if kind == _STRING:
        if (length := _value(stream, 10)) > 1 << 26:
            raise ValueError
        return stream.read(length).decode(errors="replace")
    if kind == _ARRAY:
        item, count = struct.unpack("<IQ", stream.read(12))
        for _ in range(count):
            _value(stream, item)
        return None
    return struct.unpack(f"<{_SCALARS[kind]}", stream.read(struct.calcsize(_SCALARS[kind])))[0]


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
