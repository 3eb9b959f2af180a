"""Keeps track of the files that a deployment was read from, also when reading it fails halfway."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pinproof.system.files import read_text

_FILES = ContextVar[list[Path] | None]("files", default=None)


@contextmanager
def followed() -> Iterator[list[Path]]:
    token = _FILES.set(files := list[Path]())
    try:
        yield files
    finally:
        _FILES.reset(token)


def note(*paths: Path) -> None:
    if (files := _FILES.get()) is not None:
        files += paths


def read(path: Path) -> str:
    note(path)
    return read_text(path)
