"""`crate:PATH` pins: a checkout of the crate, so that its author can verify an edit before it is published."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pinproof.builds.glue import Crate
from pinproof.builds.pin import Freight, Pin
from pinproof.builds.pins.crate import CRATE, CratePin
from pinproof.builds.trees import fingerprint
from pinproof.errors import BadInput
from pinproof.system.cache import digest
from pinproof.system.files import user_path


@dataclass(frozen=True)
class CrateCheckoutPin(CratePin):
    spelling, is_local = "crate:PATH", True

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        return cls(str(path)) if (path := user_path(value, base)).is_dir() or "/" in value else None

    @property
    def identity(self) -> str:
        return "crate:checkout"

    def source(self) -> tuple[Crate, str]:
        places = (Path(self.value), Path(self.value, CRATE))
        if not (folder := next((each for each in places if (each / "wrapper_common.cpp").is_file()), None)):
            raise BadInput(f"bad pin {self}: there is no wrapper_common.cpp, so this is no checkout of {CRATE}")
        if not (folder / "ik_llama.cpp" / "CMakeLists.txt").is_file():
            raise BadInput(f"bad pin {self}: its ik_llama.cpp is empty; run `git submodule update --init`")
        crate = Crate(str(self), folder, digest(fingerprint(folder / "ik_llama.cpp")))
        return crate, digest(crate.tree_checksum, crate.glue)

    def state(self, device: str) -> str:
        return "compiled on first use; after an edit to the glue, only the glue is"

    def steps_to(self, last: Self, device: str, releases: bool) -> list[Pin]:
        return []

    def freight(self, device: str, source_only: bool) -> Freight:
        return Pin.freight(self, device, source_only)
