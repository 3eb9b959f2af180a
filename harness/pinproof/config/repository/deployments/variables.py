"""Variables as compose fills them in. What comes from the environment or a file of variables keeps its name."""

import io
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from pinproof.config.repository.deployments import trail
from pinproof.config.repository.deployments.service import Variables
from pinproof.config.words import UNSET, Value
from pinproof.errors import BadInput

_USE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?[-+?])((?:[^{}]|\{[^{}]*\})*))?\})")
_MARK = re.compile("\x01(\\d+)\x01")
_NAMED = re.compile(r"\s*(?:export\s+)?(\w+)[ \t]*([=:])")


def from_file(path: Path, as_compose: bool = False) -> dict[str, Value]:
    """A variable whose statement cannot be read has an unknown value."""
    found = dotenv_values(stream=io.StringIO("".join(_statements(trail.read(path), path.name, as_compose))))
    given = {name: value for name, value in found.items() if value is not None}
    return {name: Value.unknown(f"${name}") if UNSET in text else Value.of(text, name) for name, text in given.items()}


def _statements(text: str, file: str, as_compose: bool) -> Iterator[str]:
    """Compose also takes `NAME: value`, and refuses any other line. A script may have commands between them."""
    for statement in parse_stream(io.StringIO(text)):
        named = _NAMED.match(typed := statement.original.string)
        if named and named[2] == ":" and as_compose:
            yield from _statements(f"{named[1]}={typed[named.end() :]}", file, as_compose)
        elif not statement.error:
            yield typed
        elif named:
            yield f"{named[1]}={UNSET}\n"
        elif as_compose:
            line = statement.original.line + typed[: -len(typed.lstrip())].count("\n")
            raise BadInput(f"{file}:{line}: compose cannot read this line; write it as NAME=value")


def as_docker_reads(path: Path, outer: Variables) -> dict[str, Value]:
    """`docker run --env-file` keeps quotes and comments in a value, and takes a name alone from `outer`."""
    rows = (line.lstrip().partition("=") for line in trail.read(path).splitlines())
    return {
        name: Value.of(value, name) if equals else outer[name]
        for name, equals, value in rows
        if not name.startswith("#") and (equals or name in outer)
    }


def from_environment() -> dict[str, Value]:
    return {name: Value.of(value, name) for name, value in os.environ.items()}


def _used(found: re.Match[str], variables: Variables) -> Value:
    if not (name := found[1] or found[2]):
        return Value.of("$")
    value, operator = variables.get(name), found[3] or ""
    is_set = value is not None and (bool(value.text) or ":" not in operator)
    if operator.endswith("+"):
        return interpolated(found[4], variables) if is_set else Value()
    if value is not None and is_set:
        return value
    return interpolated(found[4], variables) if operator.endswith("-") else Value.unknown(f"${name}")


def _marked(text: str, variables: Variables) -> tuple[str, list[Value]]:
    """With a mark in place of each value, so that quotes are read before anything is filled in."""
    values: list[Value] = []

    def mark(found: re.Match[str]) -> str:
        values.append(_used(found, variables))
        return f"\x01{len(values) - 1}\x01"

    return _USE.sub(mark, text.replace("\x01", "")), values


def _unmarked(text: str, values: list[Value]) -> Value:
    parts = [values[int(part)] if index % 2 else Value.of(part) for index, part in enumerate(_MARK.split(text))]
    return Value(tuple(piece for part in parts for piece in part.pieces if piece.text or piece.typed))


def interpolated(text: str, variables: Variables) -> Value:
    return _unmarked(*_marked(text, variables))


def words(text: str, variables: Variables, where: str) -> list[Value]:
    """A command that is written as one text. A variable that stands alone may hold several words, or none."""
    marked, values = _marked(text, variables)
    try:
        parts = shlex.split(marked)
    except ValueError as error:
        raise BadInput(f"{where}: the command cannot be read: {str(error).lower()}") from None
    is_bare = (_MARK.fullmatch(part) and not re.search(f"[\"']{part}", marked) for part in parts)
    found = ((_unmarked(part, values), bare) for part, bare in zip(parts, is_bare, strict=True))
    return [word for value, bare in found for word in (value.split() if bare else [value])]
