"""Names the service, container or stage that a pin belongs to, which tells two pins of one kind apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from pinproof.config.repository.documents import nodes_in
from pinproof.config.repository.sites import Site

_PLAIN_KEYS = {"services", "spec", "template", "containers", "image", "images", "build", "args", "models", "cmd"}
_OWN_NAME = re.compile(r"(?i)\bAS\s+([\w.-]+)|--name[= ]([\w.-]+)|^\W*(?:\w+\s+)?([\w.-]+)\W{0,2}[:?]?=")


def with_owners(sites: Sequence[Site], name: str, text: str) -> list[Site]:
    documents, lines, taken = [], text.split("\n"), Counter[tuple[str, str]]()
    with suppress(yaml.YAMLError, RecursionError):
        documents = nodes_in(text) if sites and name.endswith((".yaml", ".yml", ".json")) else []

    def owned(site: Site) -> Site:
        names = [each for document in documents for each in _names_above(document, site.line - 1)]
        if not documents and (found := _OWN_NAME.search(lines[site.line - 1][:500])):
            names = [found[found.lastindex or 0]]
        owner = ".".join(dict.fromkeys(each for each in names if each not in _PLAIN_KEYS and "/" not in each))
        taken[site.key, owner] += 1
        count = taken[site.key, owner]
        return replace(site, owner=owner if owner and count == 1 else f"{owner or site.key}.{count}")

    return [owned(site) if site.file == name else site for site in sites]


def _holds(node: Any, row: int) -> bool:
    """A block ends at the start of what follows it."""
    is_block = not (isinstance(node, yaml.ScalarNode) and node.style not in ("|", ">")) and not getattr(
        node, "flow_style", False
    )
    return node.start_mark.line <= row < node.end_mark.line + (not is_block)


def _names_above(node: Any, row: int, depth: int = 0) -> Iterator[str]:
    if depth > 50 or isinstance(node, yaml.ScalarNode) or not _holds(node, row):
        return
    if isinstance(node, yaml.SequenceNode):
        yield from (name for each in node.value for name in _names_above(each, row, depth + 1))
        return
    entries = {str(key.value): value for key, value in node.value}
    about = entries["metadata"].value if isinstance(entries.get("metadata"), yaml.MappingNode) else node.value
    yield from (value.value for key, value in about if key.value == "name" and isinstance(value.value, str))
    if key := next((key for key, value in entries.items() if _holds(value, row)), None):
        yield from [] if isinstance(entries[key], yaml.ScalarNode) else [key]
        yield from _names_above(entries[key], row, depth + 1)
