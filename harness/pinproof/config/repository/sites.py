"""A place in a repository that pins llama.cpp."""

import re
from dataclasses import dataclass
from enum import IntEnum

from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Pin


class Form(IntEnum):
    """One bump may be written in several forms. The first of these says most about what runs."""

    IMAGE = 1
    RELEASE = 2
    VERSION = 3
    COMMIT = 4
    SUBMODULE = 5
    TREE = 6
    PACKAGE = 7
    WRAPPER = 8  # a library whose version does not tell which llama.cpp it holds
    LOOKALIKE = 9  # a build number in a file about llama.cpp, with nothing beside it to say so


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    key: str  # tells the pins of one file apart, and stays when the pin moves
    form: Form
    text: str  # the pin as it is written
    pin: Pin | None
    spans: tuple[tuple[int, int], ...] = ()  # of the text that holds the version, in the file with plain line ends
    is_ik: bool = False
    owner: str = ""  # the service, container or stage that it belongs to
    is_default: bool = False  # of a Dockerfile's ARG that a build overrides

    @property
    def target(self) -> str:
        return IK_LLAMA_CPP if self.is_ik else LLAMA_CPP

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def brief(self) -> str:
        return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}", r"\1", self.text.rpartition("/")[2])

    @property
    def build(self) -> str:
        """The same for all spellings of one build, as far as they tell."""
        return str((self.pin and self.pin.number) or self.pin or self.text)

    def is_named_by(self, name: str) -> bool:
        """`name` is FILE, FILE#KEY or FILE#OWNER."""
        file, _, key = name.partition("#")
        return self.file == file and key in ("", self.key, self.owner)


def names_ik(text: str) -> bool:
    return bool(re.search(r"(?i)(?<![a-z])ik[-_.]?llama", text))
