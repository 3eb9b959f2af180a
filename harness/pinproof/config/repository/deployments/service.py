"""What all kinds of deployment file come to: programs with their words, variables and files."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinproof.config.places import Places
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.cache import cached, digest
from pinproof.system.files import write_text

Variables = Mapping[str, Value]


@dataclass(frozen=True)
class Service:
    name: str
    origin: str  # its file and line
    places: Places
    image: str = ""
    program: tuple[Value, ...] = ()  # in place of the image's entry point
    arguments: tuple[Value, ...] = ()
    variables: Variables = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # sources of more variables, which the repository does not hold
    built_from: Path | None = None  # its Dockerfile
    uses: frozenset[str] = frozenset()  # variables that were filled in, and that another file may set otherwise


def table(value: Any, where: str, key: str) -> dict[str, Any]:
    if not isinstance(value or {}, dict):
        raise BadInput(f"{where}: {key} must be a mapping")
    return value or {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def texts(value: Any, where: str, key: str) -> list[str]:
    if not all(isinstance(each, str) for each in listed(value)):
        raise BadInput(f"{where}: each entry of {key} must be a text; put it in quotes")
    return listed(value)


def assignments(value: Any, where: str, key: str) -> dict[str, str | None]:
    """A mapping, or a list of NAME=value. A name with no value has None."""
    if isinstance(value, dict):
        texts([each for each in value.values() if each is not None], where, key)
        return dict(value)
    return {
        name: rest if equals else None
        for name, equals, rest in (each.partition("=") for each in texts(value, where, key))
    }


def filled(text: str, reference: str, variables: Variables) -> Value:
    """`reference` matches the use of a variable, whose name is its last group. `$$` is a plain dollar sign."""
    value, at = Value(), 0
    for found in re.finditer(rf"\$\$|{reference}", text):
        name = found[found.lastindex] if found.lastindex else None
        used = Value.of("$") if name is None else variables.get(name, Value.unknown(f"${name}"))
        value, at = value + Value.of(text[at : found.start()]) + used, found.end()
    return Value(tuple(piece for piece in (value + Value.of(text[at:])).pieces if piece.text or piece.typed))


def as_files(contents: Mapping[str, str], source: Path) -> Path:
    """A folder with files whose text stands inside a manifest."""

    def make(folder: Path) -> None:
        for name, text in contents.items():
            write_text(folder / posixpath.basename(name), text)

    return cached(
        f"tools/inline-{digest(sorted(contents.items()), source.stat().st_mode)[:16]}", make, source=source
    ).path
