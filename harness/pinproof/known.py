"""Known failures: checks that are listed as failing on certain builds, each with its reason."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.devices import DEVICES
from pinproof.errors import BadInput
from pinproof.files import TomlFile, check_format
from pinproof.symptoms import CONTROL_FAILED, Fault, fault_of, nats_of, signs_of

FORMAT = 1
_SHORTEST_SIGN = len("abort")
_KEYS = (
    "checks",
    "builds",
    "reason",
    "upstream",
    "symptom",
    "device",
    "intermittent",
    "fault",
    "max_nats",
    "max_ratio",
)


def id_matches(pattern: str, check_id: str) -> bool:
    """`*` is the only wildcard, and a pattern with no brackets covers every parameter."""
    return bool(_expression(pattern).fullmatch(check_id))


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"(\[.*\])?")


def build_name(spelled: object) -> str:
    return re.sub(r"^(release:)?[bB]?0*(?=\d+$)", r"\1", str(spelled).strip())


@dataclass(frozen=True)
class KnownFailure:
    checks: tuple[str, ...]
    builds: tuple[str | range, ...]
    reason: str
    where: str
    upstream: str = ""
    symptom: str = ""  # a regular expression: any other failure of the check is new
    device: str = ""
    intermittent: bool = False
    fault: str = ""  # if given, the only kind of failure that it covers
    max_nats: float | None = None
    own: bool = False  # from the user's list, which alone can accept a regression
    max_ratio: float | None = None  # it accepts a case of the speed gate up to this, and nothing else

    @property
    def names_a_symptom(self) -> bool:
        """An expression such as `.` fits any message, and so names none."""
        return not any(re.search(self.symptom, text) for text in ("", "qz jxv: 0", "\0"))

    def is_about(self, check_id: str, device: str) -> bool:
        on_device = self.device in ("", device, *(DEVICES[device].names if device in DEVICES else ()))
        return on_device and any(id_matches(each, check_id) for each in self.checks)

    def excuses(self, summary: str) -> bool:
        """Whether this is the listed failure. A crash or a hang is covered only by an entry that names it."""
        fault, nats = fault_of(summary), nats_of(summary)
        if self.max_ratio or summary.startswith(CONTROL_FAILED) or self.fault not in ("", fault):
            return False
        if fault is not Fault.WRONG and not self.fault:
            named = re.search(self.symptom, signs_of(summary))
            return bool(named and len(named.group()) >= _SHORTEST_SIGN and self.names_a_symptom)
        if nats == math.inf and self.max_nats is None and not re.search("nan|inf", self.symptom):
            return False
        return bool(re.search(self.symptom, summary)) and (self.max_nats is None or (nats or 0) <= self.max_nats)

    def covers(self, check_id: str, build: str, device: str) -> bool:
        number = int(build) if build.isdigit() else -1
        listed = any(number in entry if isinstance(entry, range) else entry == build for entry in self.builds)
        return listed and self.is_about(check_id, device)


def all_known_failures(own: Path | None) -> tuple[KnownFailure, ...]:
    """The user's entries, then the shipped ones. Those cover a crash or a hang only where they say so."""
    is_theirs = own is not None and own.resolve() not in resources.KNOWN_LISTS
    theirs = [replace(entry, own=True) for entry in load_known_failures(own)] if own and is_theirs else []
    shipped = [entry for path in resources.KNOWN_LISTS for entry in load_known_failures(path)]
    return (*theirs, *(replace(entry, fault=entry.fault or Fault.WRONG) for entry in shipped))


def load_known_failures(path: Path) -> list[KnownFailure]:
    file = TomlFile(path)
    check_format(file.data.get("format", FORMAT), FORMAT, file.where("format"))
    file.check_keys(file.data, ("format", "failure"))
    tables = file.data.get("failure", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInput(f"{file.where('failure')}: write each failure as a [[failure]] table")
    return [_failure(file, index, table) for index, table in enumerate(tables)]


def _failure(file: TomlFile, index: int, table: dict[str, Any]) -> KnownFailure:
    def wrong(key: str, cause: str) -> BadInput:
        return BadInput(f"{file.where(key if key in table else 'failure', 'failure', index)}: {key} {cause}")

    def words(key: str) -> list[str]:
        values = table[key] if isinstance(table.get(key), list) else [table.get(key)]
        if not values or not all(type(value) in (str, int) and str(value).strip() for value in values):
            raise wrong(key, "must be given, as text or a list of texts")
        return [str(value).strip() for value in values]

    def number(key: str) -> float | None:
        if isinstance(value := table.get(key), str) and re.fullmatch(r"\s*\d+(\.\d+)?\s*", value):
            value = float(value)
        if value is not None and not (type(value) in (int, float) and value > 0):
            raise wrong(key, "must be a positive number")
        return value

    def builds(entry: str) -> str | range:
        if span := re.fullmatch(r"[bB]?(\d{1,9})\s*\.\.\s*[bB]?(\d{1,9})", entry):
            if int(span[1]) <= int(span[2]):
                return range(int(span[1]), int(span[2]) + 1)
        elif re.fullmatch(r"(release:)?[bB]?\d{1,9}|(crate|src|bin|image|url):.+", entry):
            return build_name(entry)
        raise wrong("builds", f"has {entry!r}; write 9222, 7880..9222, or the `build` that a report gives the target")

    file.check_keys(table, _KEYS, "failure", index)
    texts = {key: table.get(key, "") for key in ("reason", "upstream", "symptom", "device", "fault")}
    for key, value in texts.items():
        if not isinstance(value, str) or (key == "reason" and not value.strip()):
            raise wrong(key, "must be given as text")
    for key, choices in (("device", list(DEVICES)), ("fault", list(Fault))):
        if texts[key] not in ("", *choices):
            raise wrong(key, f"must be {' or '.join(choices)}")
    if not isinstance(intermittent := table.get("intermittent", False), bool):
        raise wrong("intermittent", "must be true or false")
    try:
        re.compile(texts["symptom"])
    except re.error as error:
        raise wrong("symptom", f"is not a regular expression: {error}") from None
    return KnownFailure(
        checks=tuple(words("checks")),
        builds=tuple(map(builds, words("builds"))),
        where=file.where("failure", "failure", index),
        intermittent=intermittent,
        max_nats=number("max_nats"),
        max_ratio=number("max_ratio"),
        **texts,
    )
