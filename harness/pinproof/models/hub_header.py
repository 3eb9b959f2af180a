"""The header of a GGUF on the Hugging Face hub, fetched by range requests with none of the weights."""

from pathlib import Path

from pinproof.config.split import shard_names, unsplit
from pinproof.errors import BadInput
from pinproof.models.header import Header, read_file, read_header
from pinproof.models.hub import chosen_among, explained, files_of, models_among
from pinproof.models.shards import whole_header
from pinproof.system.cache import cached, digest
from pinproof.system.progress import say

_CHUNK = 1 << 20


class NoGguf(BadInput):
    """The repository exists, but offers no GGUF at all."""


def hub_header(spec: str) -> tuple[Header, str]:
    """The header of `hf:REPO[:FILE]` and the file's name. Both are cached, as a downloaded model is."""
    repository, _, wanted = spec.removeprefix("hf:").partition(":")

    def make(folder: Path) -> dict[str, str]:
        name = wanted if wanted.endswith(".gguf") else _choose(repository, wanted)
        say(f"fetching the header of {name} of {repository}")
        for index, shard in enumerate(shard_names(name)):
            (folder / f"{index}.header").write_bytes(_fetch(repository, shard))
        return {"name": name}

    entry = cached(f"models/hf-header-{digest(repository, wanted)[:12]}", make)
    name = entry.facts["name"]
    header = whole_header(name, lambda shard: read_file(entry.path / f"{shard_names(name).index(shard)}.header"))
    return header, unsplit(name.rpartition("/")[2])


def _choose(repository: str, wanted: str) -> str:
    names = files_of(repository)
    if not (models := models_among(names)):
        raise NoGguf(f"hf:{repository} has no GGUF")
    offered = chosen_among(names, wanted)
    if len(offered) != 1:
        raise BadInput(f"write twin:hf:{repository}:FILE, with FILE one of {', '.join(offered or models)}")
    return offered[0]


def _fetch(repository: str, name: str) -> bytes:
    from huggingface_hub import HfFileSystem

    source, hub = f"hf:{repository}:{name}", HfFileSystem(skip_instance_cache=True)
    with (
        explained(source),
        hub.open(
            f"{repository}/{name}", block_size=_CHUNK, cache_type="bytes", cache_options={"trim": False}
        ) as stream,
    ):
        read_header(stream, source)
        length = stream.tell()
        stream.seek(0)
        return bytes(stream.read(length))
