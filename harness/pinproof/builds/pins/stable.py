"""A stable release, such as v1.0.0. It is the numbered build of the same commit."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pinproof.builds import tags
from pinproof.builds.pin import Build, Freight, Pin
from pinproof.builds.pins.number import NumberPin


@dataclass(frozen=True)
class StablePin(Pin):
    prefix, spelling = "", "a stable release (v1.0.0)"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        return cls(value.lower()) if re.fullmatch(tags.STABLE, value.lower()) else None

    @property
    def numbered(self) -> NumberPin:
        return NumberPin(str(tags.build_of(self.value)), self.sha256)

    def fetch(self, device: str) -> Build:
        return replace(self.numbered.fetch(device), pin=self)

    def state(self, device: str) -> str:
        return f"build {self.numbered}: {self.numbered.state(device)}"

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        return self.numbered.how_to_obtain(build, device)

    def later(self, device: str, releases: bool) -> list[Pin]:
        return self.numbered.later(device, releases)

    def steps_to(self, last: Self, device: str, releases: bool) -> list[Pin]:
        return self.numbered.steps_to(last.numbered, device, releases=True)

    def freight(self, device: str, source_only: bool) -> Freight:
        freight = self.numbered.freight(device, source_only)
        return replace(freight, sources=(*freight.sources, f"sources/stable-{self.value}"))
