"""`src:` pins: a llama.cpp or ik_llama.cpp tree, or one commit of a git checkout."""

import os
import tarfile
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pinproof.builds import trees
from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Build, Freight, Pin
from pinproof.errors import BadInput, CannotVerify
from pinproof.system import reaper
from pinproof.system.files import user_path
from pinproof.system.git import commit_of, git


@dataclass(frozen=True)
class SourcePin(Pin):
    revision: str = ""

    prefix, spelling, targets, is_local = "src", "src:PATH[@REV]", (LLAMA_CPP, IK_LLAMA_CPP), True

    def __str__(self) -> str:
        return f"src:{self.value}" + (f"@{self.revision}" if self.revision else "")

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self:
        revision = ""
        if "@" in value and not os.path.exists(user_path(value, base)):
            value, _, revision = value.rpartition("@")
        return cls(str(user_path(value, base)), revision=revision)

    def _commit(self) -> str:
        if not Path(self.value).is_dir():
            raise BadInput(f"bad pin {self}: {self.value} is not a folder")
        return self.revision and commit_of(self.value, self.revision)

    def _checked_out(self, commit: str) -> Path:
        """The folder itself, or a copy of that commit which lasts as long as this process."""
        if not commit:
            return trees.buildable(self, Path(self.value))
        reaper.watch("folder", scratch := Path(tempfile.mkdtemp(prefix="pinproof-")))
        git(self.value, "archive", "-o", str(scratch / "commit.tar"), commit)
        with tarfile.open(scratch / "commit.tar") as members:
            members.extractall(scratch / "tree", filter="data")
        (scratch / "commit.tar").unlink()
        return trees.buildable(self, scratch / "tree")

    def fetch(self, device: str) -> Build:
        origin = f"commit {commit}" if (commit := self._commit()) else "source tree"
        build = trees.build_tree(self, self._checked_out(commit), device, origin)
        return replace(build, number=trees.estimated_number(Path(self.value), commit or "HEAD"))

    @property
    def needs_git(self) -> bool:
        return bool(self.revision)

    def is_compiled(self, device: str) -> bool:
        return True

    def state(self, device: str) -> str:
        if not Path(self.value).exists():
            raise CannotVerify(f"{self.value} does not exist")
        return "compiled on first use"

    def steps_to(self, last: Self, device: str, releases: bool) -> list[Pin]:
        if self.value != last.value or not self.revision:
            return []
        start, end = commit_of(self.value, self.revision), commit_of(self.value, last.revision or "HEAD")
        commits = git(self.value, "rev-list", "--reverse", "--first-parent", "--ancestry-path", f"{start}..{end}")
        return [SourcePin(self.value, revision=commit) for commit in (start, *commits.split())] if commits else []

    @property
    def short_name(self) -> str:
        return self.revision or str(self)

    def freight(self, device: str, source_only: bool) -> Freight:
        return Freight(build=self.portable_build(device, source_only), tree=self._checked_out(self._commit()))
