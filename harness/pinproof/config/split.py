"""The names of a GGUF that is split over several files."""

import re

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")


def unsplit(name: str) -> str:
    return _SHARD.sub("", name)


def shard_names(name: str) -> list[str]:
    """All files of the model that `name` is a part of."""
    if not (found := _SHARD.search(name)):
        return [name]
    return [_SHARD.sub(f"-{index + 1:05}-of-{found[2]}", name) for index in range(max(int(found[2]), 1))]
