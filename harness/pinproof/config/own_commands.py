"""The commands by which a user's own code is built and run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class OwnCommands:
    folder: Path  # that they run in. With --base, each side has its own
    root: Path  # of the checkout around it
    program: tuple[str, ...] = ()
    program_seconds: float = 600
    proxy_build: str = ""  # for a shell, as is the next
    proxy_start: str = ""
