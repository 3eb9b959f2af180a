"""An installed build, whatever kind of pin it came from."""

from dataclasses import dataclass
from pathlib import Path

from pinproof.pins.pin import Pin


@dataclass(frozen=True)
class Build:
    pin: Pin
    identity: str  # what known failures are listed under: "9222", "crate:0.1.1", "src:<checksum>"
    checksum: str = ""
    origin: str = ""
    root: Path | None = None  # holds bin/, lib/ and include/, as far as the build has them
    server: Path | None = None
    libraries: tuple[Path, ...] = ()  # folders for the loader
    mounts: tuple[Path, ...] = ()  # what a container must see
    in_container: bool = True  # false for a script, which needs the host's interpreter
    other_checksums: tuple[str, ...] = ()  # that a pin may give too, as they settle the same files

    @property
    def has_c_api(self) -> bool:
        return bool(self.root and (self.root / "include" / "llama.h").is_file() and self.libllama)

    @property
    def libllama(self) -> Path | None:
        return next((found for folder in self.libraries for found in sorted(folder.glob("libllama.so*"))), None)
