"""The catalogue of upstream's defects, in fixtures/defects. It is edited, and holds no builds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import PositiveFloat, RootModel

from pinproof.builds.devices import DEVICES
from pinproof.errors import CONTROL_FAILED, NOT_FINITE, BadInput, Failure
from pinproof.results.records import CheckResult
from pinproof.system import resources
from pinproof.system.toml import Table, Text, Texts, TomlFile
from pinproof.system.wildcards import ByCheck, fits

FORMAT = 1


def has_code(patterns: Iterable[str], failure: Failure) -> bool:
    """No wildcard stands for a number that is not finite, and nothing for a control request that was not served."""
    finite = not failure.code.endswith(NOT_FINITE)
    named = any(
        fits(pattern, failure.code.strip()) and (finite or pattern.endswith(NOT_FINITE)) for pattern in patterns
    )
    return named and failure.code != CONTROL_FAILED


class Defect(Table):
    name: str
    says: Text
    link: str = ""
    workaround: str = ""
    checks: Texts = ()
    sometimes: Texts = ()  # checks that meet it only in some runs
    codes: Texts
    max_size: PositiveFloat | None = None
    device: str = ""  # if it is a defect of one back end

    def is_on(self, device: str) -> bool:
        return not self.device or (device in DEVICES and self.device in DEVICES[device].names)

    def is_shown_by(self, failure: Failure) -> bool:
        return has_code(self.codes, failure) and (self.max_size is None or (failure.size or 0) <= self.max_size)


@dataclass(frozen=True)
class Exposure:
    """A defect that a check can show."""

    defect: Defect
    is_steady: bool  # it shows in every run on a build that has it


class Catalogue:
    def __init__(self, defects: Iterable[Defect]) -> None:
        self.defects = {each.name: each for each in defects}
        self._by_check = ByCheck(
            (pattern, Exposure(defect, is_steady))
            for defect in self.defects.values()
            for is_steady, patterns in ((False, defect.sometimes), (True, defect.checks))
            for pattern in patterns
        )

    def exposures(self, check_id: str) -> list[Exposure]:
        """Those with the tightest bound first. For a check that fits both of a defect's lists, `checks` decides."""
        found = {each.defect.name: each for _, each in self._by_check.about(check_id)}
        return sorted(found.values(), key=lambda each: each.defect.max_size or math.inf)

    def explaining(self, check: CheckResult, device: str) -> Defect | None:
        """The defect that a failure looks like, on whatever build."""
        defects = (each.defect for each in self.exposures(check.id) if each.defect.is_on(device))
        return next((defect for defect in defects if defect.is_shown_by(check.fault)), None)


@cache
def shipped_catalogue() -> Catalogue:
    return _read(sorted(resources.DEFECTS.glob("*.toml")))


@cache
def client_faults() -> Catalogue:
    return _read([resources.CLIENT_FAULTS])


def is_our_text(text: str) -> bool:
    """Whether a sentence is from one of these two files. A saved report may hold any."""
    defects = (*shipped_catalogue().defects.values(), *client_faults().defects.values())
    return any(text in (each.says, each.workaround) for each in defects)


def _read(paths: Iterable[Path]) -> Catalogue:
    defects: dict[str, Defect] = {}
    for path in paths:
        file = TomlFile(path, FORMAT)
        file.data = {name: {"name": name, **table} for name, table in file.data.items()}
        if twice := defects.keys() & file.data.keys():
            raise BadInput(f"{file.where(min(twice))}: another defect is named {min(twice)}")
        defects |= file.read(RootModel[dict[str, Defect]]).root
    return Catalogue(defects.values())
