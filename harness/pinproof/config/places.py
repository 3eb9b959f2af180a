"""Where the paths of a deployed program are on this machine."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from pinproof.system.files import user_path


@dataclass(frozen=True)
class Places:
    folder: Path  # that relative paths start from, for a program that is not in a container
    mounts: tuple[tuple[str, Path], ...] | None = None  # for one that is
    workdir: str = "/app"

    def find(self, text: str) -> Path | None:
        if self.mounts is None:
            return path if (path := user_path(text, self.folder)).exists() else None
        inside = posixpath.normpath(posixpath.join("/", self.workdir, text))
        for place, source in reversed(sorted(self.mounts, key=lambda mount: len(mount[0]))):  # noqa: C413 - the last counts
            if posixpath.commonpath([inside, place := posixpath.normpath(f"/{place.lstrip('/')}")]) == place:
                return path if (path := user_path(posixpath.relpath(inside, place), source)).exists() else None
        return None

    def mapped(self, value: str) -> str:
        """It may be a list with scales, such as a.gguf:0.5,b.gguf:1."""
        parts = [value] if self.find(value) else re.split("([,:])", value)
        return "".join(str((re.search(r"[/A-Za-z]", part) and self.find(part)) or part) for part in parts)
