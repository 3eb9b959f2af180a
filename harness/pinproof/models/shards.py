"""A model that is split over several GGUF files."""

import re
from collections.abc import Callable

from pinproof.errors import BadInput
from pinproof.models.header import Header

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


def unsplit(name: str) -> str:
    return _SHARD.sub("", name)


def shard_names(name: str) -> list[str]:
    """All files of the model that `name` is a part of."""
    if not (found := _SHARD.search(name)):
        return [name]
    return [_SHARD.sub(f"-{index + 1:05}-of-{found[2]}", name) for index in range(max(int(found[2]), 1))]


def whole_header(name: str, read: Callable[[str], Header]) -> Header:
    """The first file has the metadata, and each lists its own tensors."""
    headers = list(map(read, shard_names(name)))
    if (count := headers[0].get("split.count") or 1) != len(headers):
        raise BadInput(f"{name} is one of {count} files, whose names must end as in -00001-of-{count:05}.gguf")
    return Header(headers[0].values, [tensor for header in headers for tensor in header.tensors])
