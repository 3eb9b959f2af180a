"""Models on the Hugging Face hub: which files `hf:REPO[:FILE]` names, their download, and why that failed."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pinproof.config.split import shard_names
from pinproof.errors import BadInput, CannotVerify, PinproofError
from pinproof.models.convert import convert_llama
from pinproof.system.cache import cache_root, cached, digest
from pinproof.system.progress import say

_SIDE_FILE = re.compile("mmproj|imatrix|mtp-|dflash-|eagle3-|dspark-")
_DEFAULT_TAGS = ("Q4_K_M", "Q8_0")


def from_hub(spec: str) -> Path:
    """The cached GGUF, or the first file of a split one, with the others beside it."""
    repository, _, wanted = spec.removeprefix("hf:").partition(":")

    def make(folder: Path) -> dict[str, str]:
        names = [wanted] if wanted.endswith(".gguf") else files_of(repository)
        offered = chosen_among(names, wanted)
        if len(offered) == 1:
            parts = [_download(repository, name, folder) for name in shard_names(offered[0])]
            return {"file": str(parts[0].relative_to(folder))}
        if offered or "model.safetensors" not in names or wanted.lower() not in ("", "f16", "q8_0"):
            choices = ", ".join(offered or models_among(names)) or "F16 or Q8_0, if it has a model.safetensors"
            raise BadInput(f"{spec} does not name one GGUF; write hf:{repository}:FILE, with FILE one of {choices}")
        return {"file": _convert(repository, wanted.lower() or "f16", folder).name}

    name = f"models/hf-{digest(repository, wanted)[:12]}"
    entry = cached(
        name, make, lambda facts: not all((cache_root() / name / part).is_file() for part in shard_names(facts["file"]))
    )
    return entry.path / entry.facts["file"]


def files_of(repository: str) -> list[str]:
    import huggingface_hub as hub

    with explained(f"hf:{repository}"):
        return hub.list_repo_files(repository)


def models_among(names: list[str], wanted: str = "") -> list[str]:
    """The first file of each model. A side file, such as a projector, counts only if it is asked for."""
    found = [name for name in names if name.endswith(".gguf") and wanted.lower() in name.lower()]
    main = (name for name in found if _SIDE_FILE.search(wanted) or not _SIDE_FILE.search(name.rpartition("/")[2]))
    return list(dict.fromkeys(shard_names(name)[0] for name in main))


def chosen_among(names: list[str], wanted: str) -> list[str]:
    """As llama-server chooses by a tag, which is a whole word of the name. Failing that, all that hold `wanted`."""
    models = models_among(names, wanted)
    for tag in [wanted] if wanted else _DEFAULT_TAGS:
        if found := [name for name in models if re.search(rf"(?i)(^|[-./]){re.escape(tag)}[.-]", name)]:
            return found[:1]
    return models if wanted else models[:1]


@cache
def projector_beside(spec: str) -> Path | None:
    repository = spec.removeprefix("hf:").partition(":")[0]
    names = cached(f"models/hf-files-{digest(repository)[:12]}", lambda _: {"names": files_of(repository)}).facts[
        "names"
    ]
    found = chosen_among(names, "mmproj")
    return from_hub(f"hf:{repository}:{found[0]}") if found else None


def _download(repository: str, name: str, folder: Path) -> Path:
    import huggingface_hub as hub

    say(f"downloading {name} of {repository}")
    with explained(f"hf:{repository}:{name}"):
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
def explained(source: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except PinproofError:
        raise
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        cause = error.__cause__ or error
        if isinstance(error, errors.GatedRepoError) or isinstance(cause, errors.GatedRepoError):
            advice = "accept its terms on the hub, and set HF_TOKEN to a token of that account"
            raise BadInput(f"{source} is gated: {advice}") from None
        absent = errors.RepositoryNotFoundError | errors.EntryNotFoundError | errors.HFValidationError
        got_no_answer = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, absent | FileNotFoundError) and not got_no_answer:
            raise BadInput(f"cannot find {source}: {_first_line(error)}") from None
        raise CannotVerify(f"cannot download {source} from the hub: {_first_line(cause)}") from None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
