"""Models on the Hugging Face hub: which files `hf:REPO[:FILE]` names, their download, and why that failed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify
from pinproof.models.convert import convert_llama
from pinproof.pins.cache import cached, digest
from pinproof.progress import say
from pinproof.spec.split import shard_names


def from_hub(spec: str) -> Path:
    """The cached GGUF, or the first file of a split one, with the others beside it."""
    repository, _, wanted = spec.removeprefix("hf:").partition(":")

    def make(folder: Path) -> dict[str, str]:
        names = [wanted] if wanted.endswith(".gguf") else files_of(repository)
        offered = models_among(names, wanted)
        if len(offered) == 1:
            parts = [_download(repository, name, folder) for name in shard_names(offered[0])]
            return {"file": str(parts[0].relative_to(folder))}
        if offered or "model.safetensors" not in names or wanted.lower() not in ("", "f16", "q8_0"):
            choices = ", ".join(offered or models_among(names)) or "F16 or Q8_0, if it has a model.safetensors"
            raise BadInput(f"{spec} does not name one GGUF; write hf:{repository}:FILE, with FILE one of {choices}")
        return {"file": _convert(repository, wanted.lower() or "f16", folder).name}

    name = f"models/hf-{digest(repository, wanted)[:12]}"
    entry = cached(name, make)
    if not all((entry.path / part).is_file() for part in shard_names(entry.facts["file"])):
        entry = cached(f"{name}-whole", make)  # an older pinproof cached one part alone
    return entry.path / entry.facts["file"]


def files_of(repository: str) -> list[str]:
    import huggingface_hub as hub

    with _explained(f"hf:{repository}"):
        return hub.list_repo_files(repository)


def models_among(names: list[str], wanted: str = "") -> list[str]:
    """The first file of each model whose name holds `wanted`. A projector counts only if it is asked for."""
    found = [name for name in names if name.endswith(".gguf") and wanted.lower() in name.lower()]
    return list(dict.fromkeys(shard_names(name)[0] for name in found if "mmproj" in wanted or "mmproj" not in name))


def gated(source: str) -> BadInput:
    return BadInput(f"{source} is gated: accept its terms on the hub, and set HF_TOKEN to a token of that account")


def _download(repository: str, name: str, folder: Path) -> Path:
    import huggingface_hub as hub

    say(f"downloading {name} of {repository}")
    with _explained(f"hf:{repository}:{name}"):
        return Path(hub.hf_hub_download(repository, name, local_dir=folder))


def _convert(repository: str, precision: str, folder: Path) -> Path:
    parts = [_download(repository, name, folder) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")]
    weights = _download(repository, "model.safetensors", folder)
    target = folder / f"{repository.rpartition('/')[2]}-{precision.upper()}.gguf"
    config, tokenizer, chat = (json.loads(part.read_bytes()) for part in parts)
    convert_llama(weights, config, tokenizer, chat, target, precision)
    weights.unlink()
    return target


@contextmanager
def _explained(source: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise gated(source) from None
    except errors.LocalEntryNotFoundError as error:  # an EntryNotFoundError, although the hub gave no answer
        raise _unreachable(source, error.__cause__ or error) from None
    except (errors.RepositoryNotFoundError, errors.EntryNotFoundError, errors.HFValidationError) as error:
        raise BadInput(f"cannot find {source}: {_first_line(error)}") from None
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        raise _unreachable(source, error) from None


def _unreachable(source: str, error: BaseException) -> CannotVerify:
    return CannotVerify(f"cannot download {source} from the hub: {_first_line(error)}")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
