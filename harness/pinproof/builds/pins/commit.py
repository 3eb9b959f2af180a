"""A commit of upstream or of a fork, as a submodule or a Makefile pins it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pinproof.builds import archives, tags, trees
from pinproof.builds.download import Unreachable
from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Build, Freight, Pin
from pinproof.builds.pins.number import NumberPin
from pinproof.builds.pins.pypi import PypiPin
from pinproof.builds.pins.source import SourcePin
from pinproof.errors import BadInput, CannotVerify, PinproofError
from pinproof.system.cache import Entry, cached, digest
from pinproof.system.git import commit_of

COMMIT = r"(?!\d+\b|b\d+\b)[0-9a-f]{7,40}"
# With these releases of llama-cpp-python, a host that reaches PyPI and not GitHub can have the commit.
_VENDORED_IN = {"4df29be": "0.3.35", "0c1e570": "0.3.36", "f5e6915": "0.3.38"}


@dataclass(frozen=True)
class CommitPin(Pin):
    fork: str = ""  # its address, if the commit is not upstream's
    checkout: Path | None = field(default=None, compare=False)  # a clone that may have it

    prefix, spelling, targets = "git", "a commit (f5e6915, git:URL@COMMIT)", (LLAMA_CPP, IK_LLAMA_CPP)

    def __str__(self) -> str:
        return f"git:{self.fork}@{self.value}" if self.fork else self.value

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        found = re.fullmatch(r"(https?://[^\s@]+?)(?:\.git)?/?@([0-9a-f]{7,40})", value)
        return cls(found[2], fork=found[1]) if found else None

    @classmethod
    def recognise(cls, text: str) -> Self | None:
        return cls(text) if re.fullmatch(COMMIT, text) else None

    def _tagged(self) -> NumberPin | None:
        """Nearly every commit of upstream has a build number, whose binaries need no compiling."""
        with suppress(CannotVerify):
            if not self.fork and (number := tags.build_at(self.value)):
                return NumberPin(str(number))
        return None

    def _local(self) -> SourcePin | None:
        with suppress(PinproofError):
            if self.checkout and (self.checkout / ".git").exists():
                return SourcePin(str(self.checkout), revision=commit_of(self.checkout, self.value))
        return None

    def _source(self) -> Pin | Entry:
        """Another pin of the same commit, or else its archive."""
        if same := self._tagged() or self._local():
            return same
        try:
            return cached(self._source_name, lambda to: archives.fetch([self._address], to))
        except Unreachable:
            if self.fork or self.value[:7] not in _VENDORED_IN:
                raise
            return PypiPin(_VENDORED_IN[self.value[:7]])
        except archives.NotPublished as absent:
            raise BadInput(f"bad pin {self}: there is no such commit, as {absent}") from None

    @property
    def _address(self) -> str:
        return f"{self.fork or tags.repository()}/archive/{self.value}.tar.gz"

    @property
    def _source_name(self) -> str:
        return f"sources/commit-{digest(self._address)[:16]}"

    def fetch(self, device: str) -> Build:
        if isinstance(source := self._source(), Pin):
            return replace(source.fetch(device), pin=self)
        return trees.build_tree(self, archives.tree_in(source), device, f"commit {self.value}")

    def freight(self, device: str, source_only: bool) -> Freight:
        if isinstance(source := self._source(), Pin):
            same = replace(source, sha256=self.sha256)
            return replace(same.freight(device, source_only), pin=same)
        return Freight((self._source_name,), self.portable_build(device, source_only))

    def is_compiled(self, device: str) -> bool:
        return True

    def state(self, device: str) -> str:
        return f"build {same}: {same.state(device)}" if (same := self._tagged()) else "compiled on first use"

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        return f"build llama-server from commit {self.value} of {self.fork or 'llama.cpp'}, and put it on the PATH"

    def later(self, device: str, releases: bool) -> list[Pin]:
        return same.later(device, releases) if (same := self._tagged()) else super().later(device, releases)
