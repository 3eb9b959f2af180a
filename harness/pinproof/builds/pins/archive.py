"""An archive's URL: one of upstream's releases, or any archive with a llama-server or its source."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pinproof.builds import archives, trees
from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Build, Pin, StandIn
from pinproof.builds.pins.number import NumberPin
from pinproof.builds.pins.release import ReleasePin
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.cache import cached, digest

_OF_UPSTREAM = re.compile(r"/(?:ggml-org|ggerganov)/llama\.cpp/(?:releases/download/b(\d+)/|archive/.*\bb(\d+)\.)(.*)")


@dataclass(frozen=True)
class ArchivePin(Pin):
    prefix, spelling, targets = "archive", "an archive's URL", (LLAMA_CPP, IK_LLAMA_CPP)

    def __str__(self) -> str:
        return self.value

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        return cls.recognise(value)

    @classmethod
    def recognise(cls, text: str) -> Self | None:
        """Reports name the URL, so it may hold no login and no query."""
        return cls(text) if re.fullmatch(r"https?://[^\s@?]+\.(tar\.(gz|xz|bz2)|tgz|zip)", text) else None

    @property
    def number(self) -> int | None:
        found = _OF_UPSTREAM.fullmatch(urlsplit(self.value).path)
        return int(found[1] or found[2]) if found else None

    def stand_in(self, device: str, runtime: str, insist: bool = False) -> StandIn | None:
        if not self.number:
            return None
        name = self.value.rpartition("/")[2]
        label = re.fullmatch(rf"llama-b\d+-bin-ubuntu-(|vulkan-|cuda-([\d.]+)-){archives.machine()}\..*", name)
        fits = label and label[1].partition("-")[0] == DEVICES[device].backend.lower()
        if label and fits and not insist:
            pin = ReleasePin(str(self.number), self.sha256, label[2] or "")
            try:
                pin.install(device)
                return StandIn(pin)
            except CannotVerify:
                if self.sha256:
                    raise
        place = "the CPU" if device == CPU.name else device
        lost = f"the binaries of your archive; this run used another package of the same build, on {place}"
        return StandIn(NumberPin(str(self.number)), "" if "/archive/" in self.value else lost)

    def fetch(self, device: str) -> Build:
        try:
            unpacked = cached(f"sources/archive-{digest(self.value)[:16]}", lambda to: archives.fetch([self.value], to))
        except archives.NotPublished as absent:
            raise BadInput(f"bad pin: {absent}") from None
        checksum, origin = unpacked.facts["sha256"], f"archive {unpacked.facts['file']}"
        if not (server := next(filter(Path.is_file, unpacked.path.rglob("llama-server")), None)):
            return replace(trees.build_tree(self, archives.tree_in(unpacked), device, origin), checksum=checksum)

        def make(prefix: Path) -> dict[str, Any]:
            trees.collect(prefix, server, list(unpacked.path.rglob("lib*.so*")), None)
            return {}

        prefix = cached(f"builds/archive-{checksum[:16]}", make).path
        return replace(trees.prefix_build(self, prefix, f"bin:{checksum[:12]}", checksum, origin), number=self.number)

    def state(self, device: str) -> str:
        return "downloaded on first use"
