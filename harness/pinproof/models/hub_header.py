"""The header of a GGUF on the Hugging Face hub, fetched by range requests with none of the weights."""

import io
from pathlib import Path

import httpx

from pinproof.errors import BadInput, CannotVerify
from pinproof.models.header import Header, read_file, read_header
from pinproof.models.hub import files_of, gated, models_among
from pinproof.models.shards import whole_header
from pinproof.pins.cache import cached, digest
from pinproof.progress import say
from pinproof.spec.split import shard_names, unsplit

_CHUNK = 1 << 20
_SECONDS = 60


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
    offered = models_among(names, wanted)
    if len(offered) != 1:
        raise BadInput(f"write twin:hf:{repository}:FILE, with FILE one of {', '.join(offered or models)}")
    return offered[0]


def _fetch(repository: str, name: str) -> bytes:
    import huggingface_hub as hub
    from huggingface_hub.utils import HFValidationError, build_hf_headers  # type: ignore[attr-defined]

    source = f"hf:{repository}:{name}"
    try:
        with httpx.Client(headers=build_hf_headers(), follow_redirects=True, timeout=_SECONDS) as client:
            stream = _Ranges(client, hub.hf_hub_url(repository, name), source)
            read_header(stream, source)
            return stream.received.getvalue()[: stream.position]
    except HFValidationError as error:
        raise BadInput(f"cannot find {source}: {error}") from None
    except httpx.HTTPError as error:
        raise CannotVerify(f"cannot fetch the header of {source}: {error!r}") from None


class _Ranges:
    """A remote file, fetched only as far as it is read."""

    def __init__(self, client: httpx.Client, url: str, source: str) -> None:
        self._client, self._url, self._source = client, url, source
        self.received, self.position, self._size, self._ended = io.BytesIO(), 0, 0, False

    def read(self, size: int, /) -> bytes:
        while self._size < self.position + size and not self._ended:
            chunk = self._next_chunk()
            self.received.seek(self._size)
            self._size += self.received.write(chunk)
            self._ended = len(chunk) < _CHUNK
        self.received.seek(self.position)
        data = self.received.read(size)
        self.position += len(data)
        return data

    def _next_chunk(self) -> bytes:
        headers = {"Range": f"bytes={self._size}-{self._size + _CHUNK - 1}", "Accept-Encoding": "identity"}
        with self._client.stream("GET", self._url, headers=headers) as response:
            status = response.status_code
            if status == 206:
                return response.read()
        if status == 416:  # past the end
            return b""
        if response.headers.get("X-Error-Code") == "GatedRepo":
            raise gated(self._source)
        if status in (401, 403, 404):
            raise BadInput(f"cannot find {self._source}: HTTP {status}; for a private model, set HF_TOKEN")
        cause = "the server ignores range requests" if status == 200 else f"HTTP {status}"
        raise CannotVerify(f"cannot fetch the header of {self._source}: {cause}")
