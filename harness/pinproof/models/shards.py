"""The header of a model that is split over several GGUF files."""

from collections.abc import Callable

from pinproof.config.split import shard_names
from pinproof.errors import BadInput
from pinproof.models.header import Header


def whole_header(name: str, read: Callable[[str], Header]) -> Header:
    """The first file has the metadata, and each lists its own tensors."""
    headers = list(map(read, shard_names(name)))
    if (count := headers[0].get("split.count") or 1) != len(headers):
        raise BadInput(f"{name} is one of {count} files, whose names must end as in -00001-of-{count:05}.gguf")
    return Header(headers[0].values, [tensor for header in headers for tensor in header.tensors])
