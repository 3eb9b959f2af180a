"""`release:` pins: upstream's archive of a tag, and nothing else."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pinproof.builds import archives, tags
from pinproof.builds.devices import DEVICES
from pinproof.builds.pin import Build, Freight, Pin
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.cache import is_cached


@dataclass(frozen=True)
class ReleasePin(Pin):
    cuda: str = ""  # the toolkit's version, such as 13, if it is not the default

    prefix, spelling = "release", "release:BUILD"

    def __str__(self) -> str:
        return f"{self.prefix}:" * bool(self.prefix) + self.value + f"+cuda{self.cuda}" * bool(self.cuda)

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        found = re.fullmatch(r"[bB]?([0-9]{1,9})(?:\+cuda-?(\d\d(?:\.\d)?))?", value)
        return cls(str(int(found[1])), cuda=found[2] or "") if found else None

    @property
    def number(self) -> int:
        return int(self.value)

    @property
    def source_name(self) -> str:
        """An entry of its own, so that it never changes where the plain number comes from."""
        return f"sources/release-b{self.value}"

    def fetch(self, device: str) -> Build:
        self._require_fit(device)
        source = archives.tag_source(self.source_name, self.value)  # the archives hold no headers
        found = archives.archive_build(self, DEVICES[device], source, self.cuda, insist=True)
        if isinstance(found, str):
            raise CannotVerify(f"{self} has no {device} archive, or none yet: {found}")
        return found

    def _require_fit(self, device: str) -> None:
        if obstacle := archives.why_unfit(DEVICES[device], self.cuda):
            raise CannotVerify(f"{self} cannot run here: {obstacle}; the pin {self.value} compiles that tag instead")

    def is_released_here(self, device: str) -> bool:
        return is_cached(self.source_name) and is_cached(archives.archive_name(self.value, device, self.cuda))

    def state(self, device: str) -> str:
        self._require_fit(device)
        return "in the cache" if self.is_released_here(device) else "will come from upstream's releases"

    def known_as(self, given: str) -> str:
        """The same source; but what is listed for the archive is not the package's."""
        return self.value

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        return f"take release b{self.value} of ggml-org/llama.cpp, and put its llama-server on the PATH"

    @classmethod
    def published(cls, device: str, releases: bool) -> list[int]:
        return tags.tagged_builds()

    def later(self, device: str, releases: bool) -> list[Pin]:
        newer = (each for each in self.published(device, releases) if each > self.number)
        return [type(self)(str(each), cuda=self.cuda) for each in newer]

    def steps_to(self, last: Self, device: str, releases: bool) -> list[Pin]:
        if int(self.value) >= int(last.value):
            return []
        return [self, *(each for each in self.later(device, releases) if int(each.value) < int(last.value)), last]

    def freight(self, device: str, source_only: bool) -> Freight:
        if source_only:
            raise BadInput(f"{self} is a binary archive; the pin {self.value} packs that tag's source")
        return Freight((self.source_name,), self.install(device), is_compiled=False)
