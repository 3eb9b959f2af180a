"""Makes way for a run's reports. It imports little, so that it runs before an early signal can."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pinproof.errors import BadInput
from pinproof.system.files import user_path

Outputs = Mapping[str, str | None]
FORMATS = ("json", "junit", "markdown", "html")
_OURS = re.compile(
    rb'\{\s*"format": 1,.*"pinproof": "|<\?xml.*<testsuite name="pinproof"'
    rb"|(`{3,}\n.*)?## pinproof: |<!doctype html>.*<title>pinproof",
    re.S,
)


def _paths(outputs: Outputs) -> dict[str, Path]:
    return {name: user_path(given) for name in FORMATS if (given := outputs.get(name))}


def _is_same(one: Path, other: Path) -> bool:
    return os.path.samefile(one, other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def require_apart(outputs: Outputs, inputs: Iterable[Path]) -> None:
    """No report is written over an input, over a file of an input folder, or over another report."""
    files = {name: path for name, path in _paths(outputs).items() if path.is_file() or not path.exists()}
    for name, path in files.items():
        if other := next((each for each in files if each != name and _is_same(files[each], path)), None):
            raise BadInput(f"--{name} and --{other} name the same file, {path}")
    for source in inputs:
        for name, path in files.items():
            is_member = path.is_file() and not _is_ours(path) and path.resolve().is_relative_to(source.resolve())
            if is_member or _is_same(path, source):
                raise BadInput(f"--{name} {outputs[name]} is also an input of this command, and would be lost")


def require_writable(outputs: Outputs) -> None:
    for name, path in _paths(outputs).items():
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise BadInput(f"--{name}: cannot write {path}" + (": it is a folder" if path.is_dir() else ""))


def _is_ours(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_OURS.match(stream.read(8192)))


class EarlierReports:
    """Moved aside as a run starts, so that one which is killed leaves no green report. No other file is touched."""

    def __init__(self, outputs: Outputs) -> None:
        files = (path.resolve() for path in _paths(outputs).values() if path.parts[1] not in ("dev", "proc"))
        ours = [path for path in files if path.is_file() and os.access(path.parent, os.W_OK) and _is_ours(path)]
        self._aside = {path: path.replace(path.with_name(f".{path.name}.earlier")) for path in ours}

    def put_back(self) -> None:
        """A command that is refused changes nothing."""
        while self._aside:
            path, earlier = self._aside.popitem()
            earlier.replace(path)

    def discard(self) -> None:
        while self._aside:
            self._aside.popitem()[1].unlink(missing_ok=True)
