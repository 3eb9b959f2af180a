"""Which operations of a model's graph run on the CPU, although its weights are on a device."""

import re
from dataclasses import replace

from pinproof.servers.runtime.instance import Command

_NODE = re.compile(r"node #\s*\d+ \(\s*(\w+)\):\s*(.*?) \(\s*\w+\) \[\s*(\w+)")
_SPLITS = re.compile(r"graph(?: |.*: nodes = .*, )splits += (\d+)(?:(?: \(with bs=\d+\),| /) (\d+))?")
_ON_ONE_DEVICE = 2  # splits: the embeddings of the tokens are looked up on the CPU


def may_have_fallen_back(log: str) -> bool:
    """Unless the log of the start shows that the whole graph is on the device."""
    splits = [int(count) for found in _SPLITS.findall(log) for count in found if count]
    return not splits or max(splits) > _ON_ONE_DEVICE


def listing_its_graph(command: Command) -> Command:
    return replace(
        command,
        argv=(*command.argv, "-v"),
        environment={**command.environment, "GGML_SCHED_DEBUG": "2"},
        among=None,
        port=0,
    )


def operations_on_the_cpu(log: str) -> list[str] | None:
    """From the log of such a command. None if it lists no graph. What precedes the first on the device is input."""
    found, nodes = set[str](), 0
    for graph in log.split("## SPLIT #0")[1:]:
        places = [(operation, place == "CPU") for operation, _, place in _NODE.findall(graph)]
        first = next((index for index, (_, on_cpu) in enumerate(places) if not on_cpu), 0)
        found |= {operation for operation, on_cpu in places[first:] if on_cpu and operation != "GET_ROWS"}
        nodes += len(places)
    return sorted(found) if nodes else None


def lost_flash_attention(log: str) -> list[str]:
    """With `-fa auto`, llama.cpp switches it off where the device lacks the kernel."""
    return ["FLASH_ATTN_EXT"] if re.search(r"Flash Attention (was auto|not supported), set to disabled", log) else []
