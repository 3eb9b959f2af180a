"""Makes way for a run's reports. It imports little, so that it runs before an early signal can."""

import os
from collections.abc import Iterable, Mapping

from pinproof.errors import BadInput
from pinproof.files import user_path

FORMATS = ("json", "junit", "markdown", "html")


def clear_the_way(outputs: Mapping[str, str | None], inputs: Iterable[str] = ()) -> None:
    """Remove earlier reports, so that a run that is killed leaves no green one; and refuse what cannot be written."""
    paths = {name: user_path(given) for name in FORMATS if (given := outputs.get(name))}
    kept = {os.path.realpath(each) for each in inputs}
    refusal = ""
    for name, path in paths.items():
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            refusal = refusal or f"--{name}: cannot write {path}" + (": it is a folder" if path.is_dir() else "")
        elif path.is_file() and os.path.realpath(path) not in kept and path.parts[1] not in ("dev", "proc"):
            path.resolve().unlink()
    if refusal:
        raise BadInput(refusal)
