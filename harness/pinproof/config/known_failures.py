"""A user's known-failures.toml: the failures that they have listed or accepted, each with its reason."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    NonNegativeFloat,
    PositiveFloat,
    PrivateAttr,
    StrictBool,
    ValidationInfo,
    field_validator,
)

from pinproof.builds.devices import DEVICES
from pinproof.errors import BadInput, Kind
from pinproof.system.toml import Table, Text, Texts, TomlFile, listed

FORMAT = 2
_SPAN = re.compile(r"[bB]?(\d{1,9})\s*\.\.\s*[bB]?(\d{1,9})")


def build_name(spelled: object) -> str:
    return re.sub(r"^(release:)?[bB]?0*(?=\d+$)", r"\1", str(spelled).strip())


def _builds(entry: str) -> str:
    if (span := _SPAN.fullmatch(entry)) and int(span[1]) <= int(span[2]):
        return f"{int(span[1])}..{int(span[2])}"
    if re.fullmatch(r"(release:)?[bB]?\d{1,9}|(?!release:)[a-z]{3,5}:.+", entry):
        return build_name(entry)
    raise ValueError(f"has {entry!r}; write 9222, 7880..9222, or the `build` that a report gives the target")


class KnownFailure(Table):
    checks: Texts
    builds: Annotated[tuple[Annotated[Text, AfterValidator(_builds)], ...], BeforeValidator(listed)]
    reason: Text
    upstream: str = ""
    code: Texts = ()
    symptom: str = ""  # a regular expression for the message
    device: str = ""
    intermittent: StrictBool = False
    fault: Kind | Literal[""] = ""  # if given, the only kind of failure that it covers
    max_size: NonNegativeFloat | None = None
    max_nats: PositiveFloat | None = None
    max_ratio: PositiveFloat | None = None  # it accepts a case of the speed gate up to this, and nothing else
    _where: str = PrivateAttr("")

    @field_validator("symptom")
    @classmethod
    def _compiles(cls, symptom: str) -> str:
        try:
            return re.compile(symptom).pattern
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None

    @field_validator("device", "fault", mode="before")
    @classmethod
    def _is_a_choice(cls, value: object, about: ValidationInfo) -> object:
        if value not in ("", *(choices := [*DEVICES] if about.field_name == "device" else [*Kind])):
            raise ValueError(f"must be {' or '.join(choices)}")
        return value

    @property
    def where(self) -> str:
        return self._where

    @property
    def names_its_failure(self) -> bool:
        """A symptom such as `.` or the code `*` fits any failure, and so names none."""
        by_code = self.code and all(re.search(r"\w", code) for code in self.code)
        return bool(by_code) or not any(re.search(self.symptom, text) for text in ("", "qz jxv: 0", "\0"))

    def is_for(self, build: str, device: str) -> bool:
        spans = (each.split("..") for each in self.builds if build.isdigit() and _SPAN.fullmatch(each))
        is_listed = build in self.builds or any(int(first) <= int(build) <= int(last) for first, last in spans)
        return is_listed and self.device in ("", device, *(DEVICES[device].names if device in DEVICES else ()))


class _File(Table):
    failure: tuple[KnownFailure, ...] = ()


def load_known_failures(path: Path) -> tuple[KnownFailure, ...]:
    file = TomlFile(path, FORMAT)
    if not isinstance(file.data.get("failure", []), list):
        raise BadInput(f"{file.where('failure')}: write each failure as a [[failure]] table")
    entries, lines = file.read(_File).failure, file.lines_of("failure")
    for index, entry in enumerate(entries):
        entry._where = f"{path}:{lines[index]}" if len(lines) == len(entries) else f"{path}, entry {index + 1}"
    return entries
