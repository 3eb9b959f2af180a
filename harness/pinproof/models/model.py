"""A GGUF that a run uses."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pinproof.errors import Unsupported
from pinproof.models.reference import Reference


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    sha256: str
    is_probe: bool
    architecture: str
    has_next_n: bool = False
    quantized: bool = False
    can_cut_back: bool = True  # false where the engine cannot drop the end of a cached sequence at will

    @cached_property
    def reference(self) -> Reference:
        if not (self.is_probe and self.architecture == "llama"):
            raise Unsupported(f"there is no reference forward pass for {self.name}")
        return Reference(self.path)
