"""What every kind of pin answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from pinproof.builds.devices import DEVICES
from pinproof.errors import BadInput, CannotVerify

LLAMA_CPP, IK_LLAMA_CPP, JEV_SERVER = "llama", "ik", "jev"


@dataclass(frozen=True)
class Build:
    """An installed build, whatever kind of pin it came from."""

    pin: "Pin"
    identity: str  # what known failures are listed under: "9222", "crate:0.1.1", "src:<checksum>"
    checksum: str = ""
    origin: str = ""
    root: Path | None = None  # holds bin/, lib/ and include/, as far as the build has them
    server: Path | None = None
    libraries: tuple[Path, ...] = ()  # folders for the loader
    mounts: tuple[Path, ...] = ()  # what a container must see
    in_container: bool = True  # false for a script, which needs the host's interpreter
    other_checksums: tuple[str, ...] = ()  # that a pin may give too, as they settle the same files
    number: int | None = None  # about where a source tree stands among llama.cpp's build numbers
    entry_point: str = ""  # of an image, where its own is not llama-server
    subcommand: tuple[str, ...] = ()  # the words that make a program for everything a server

    @property
    def has_c_api(self) -> bool:
        return bool(self.root and (self.root / "include" / "llama.h").is_file() and self.libllama)

    @property
    def libllama(self) -> Path | None:
        return next((found for folder in self.libraries for found in sorted(folder.glob("libllama.so*"))), None)

    def verified(self) -> Self:
        """The build, if it has the checksum that its pin asks for."""
        if (asked := self.pin.sha256) and asked not in (self.checksum, *self.other_checksums):
            raise CannotVerify(f"{self.pin} ({self.origin}) has the checksum {self.checksum}, but {asked} is pinned")
        return self


@dataclass(frozen=True)
class Freight:
    """What a bundle holds of one pin."""

    sources: tuple[str, ...] = ()  # cache entries
    build: Build | None = None
    is_compiled: bool = True  # the build was made on this machine, and so needs its glibc
    tree: Path | None = None  # a folder of source that is not in the cache
    pin: "Pin | None" = None  # the same build under a name that needs no network to be looked up


@dataclass(frozen=True)
class StandIn:
    """The same build in a form that can run here."""

    pin: "Pin"
    not_covered: str = ""


@dataclass(frozen=True)
class Pin(ABC):
    value: str
    sha256: str = field(default="", compare=False)

    prefix: ClassVar[str]
    spelling: ClassVar[str]
    targets: ClassVar[tuple[str, ...]] = (LLAMA_CPP,)  # that it can be the pin of
    subject_of: ClassVar[str] = ""  # for this target it gives our subject, not a llama-server
    is_attached: ClassVar[bool] = False  # a server that somebody else has started
    is_image: ClassVar[bool] = False
    is_local: ClassVar[bool] = False  # its value is a path of this machine
    takes_known_as: ClassVar[bool] = True

    def __str__(self) -> str:
        return f"{self.prefix}:{self.value}"

    @classmethod
    @abstractmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        """From what follows the prefix. A relative path starts from `base`."""

    @classmethod
    def recognise(cls, text: str) -> Self | None:
        """A pin that is written as upstream names it, with no prefix."""
        return None

    @property
    def number(self) -> int | None:
        """Upstream's build number, where the pin itself says it."""
        return None

    def stand_in(self, device: str, runtime: str, insist: bool = False) -> StandIn | None:
        """What runs in its place. With `insist`, the other side of a diff has needed one, and the two must be alike."""
        return None

    @abstractmethod
    def fetch(self, device: str) -> Build: ...

    def install(self, device: str = "cpu") -> Build:
        return self.fetch(device).verified()

    @property
    def has_files(self) -> bool:
        """Whether its program and libraries are on this machine, for our proxy to use."""
        return not (self.is_attached or self.is_image)

    @property
    def needs_git(self) -> bool:
        return False

    def is_script(self) -> bool:
        return False

    def is_compiled(self, device: str) -> bool:
        """As far as can be told with no download."""
        return False

    def state(self, device: str) -> str:
        """Where its build will come from, for `doctor`. Raises if that cannot work."""
        return "used as it is"

    def known_as(self, given: str) -> str:
        """The other build whose known failures apply to it. `given` is --known-as."""
        return given if self.takes_known_as else ""

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        """For the reader of a reproduction, who has no pinproof."""
        return f"put the llama-server of {self} on the PATH"

    def later(self, device: str, releases: bool) -> "list[Pin]":
        """The published pins that `bump` can move it to, oldest first."""
        raise BadInput(f"{self} is not a published build, so none is known to be newer; name one with --to")

    def steps_to(self, last: Self, device: str, releases: bool) -> "list[Pin]":
        """Both ends and all that `bisect` can try between them. Empty unless `last` is a later one."""
        return []

    @property
    def short_name(self) -> str:
        """Among the steps of a bisection."""
        return str(self)

    def freight(self, device: str, source_only: bool) -> Freight:
        raise BadInput(f"{self} is not something that pinproof installs, so it cannot be packed; name the others")

    def portable_build(self, device: str, source_only: bool) -> Build | None:
        """Of a kind that is compiled. What is compiled for a GPU must be compiled beside it."""
        return None if source_only or DEVICES[device].is_gpu else self.install(device)
