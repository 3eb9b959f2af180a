"""Writes what a user accepts of a bump into their own list of known failures."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from pinproof.builds.devices import CPU
from pinproof.config.known_failures import FORMAT, load_known_failures
from pinproof.errors import CONTROL_FAILED, BadInput, Failure
from pinproof.oracles.cases import GENERATED
from pinproof.results.contrast import BETWEEN_BUILDS
from pinproof.results.defects.catalogue import Defect
from pinproof.results.findings import Finding, findings_of
from pinproof.results.generated import unlisted
from pinproof.results.old_messages import pattern_of
from pinproof.results.records import Listing, Report, SpeedCase
from pinproof.results.verdict import Ruling, Standing, Verdict
from pinproof.system.files import editing, read_text, with_line_ends_of, write_text
from pinproof.system.wildcards import id_matches, literal

_NEW_NEWS = (Standing.REGRESSED, Standing.FAILED, Standing.UNLISTED)
_NO_NEWS = (Standing.CARRIED, Standing.CHANGED)
_ROOM, _RATIO_ROOM = 1.5, 1.15
Entry = tuple[dict[str, Any], Sequence[str]]
Fields = tuple[tuple[str, Any], ...]


def _bound(failure: Failure) -> float | None:
    """A count is exact. A measure of the same fault is a little larger on another machine."""
    if failure.size is None:
        return None
    return failure.size if failure.size.is_integer() else math.ceil(_ROOM * failure.size * 1000) / 1000


def _entries(
    ruling: Ruling, reason: str, held_back: Sequence[Failure] = ()
) -> Iterator[tuple[dict[str, Any], Sequence[str]]]:
    """The fields and the checks of each entry that a ruling needs. `held_back` are the faults of other findings."""
    check, listing = ruling.check, ruling.entry.listing if ruling.entry else Listing()
    failures, attempts = ruling.tries[-1]
    # What only a comparison with OLD shows passes in `check`, where that must not count as a stale entry.
    compared = BETWEEN_BUILDS in check.evidence or check.evidence.get("compared_with_old") or "setup" in check.evidence
    sometimes = 0 < failures < attempts or bool(compared) or check.seen == "unsupported" or GENERATED in check.evidence
    told = {"reason": reason + (f" ({listing.reason})" if listing.reason else ""), "upstream": listing.upstream}
    source = ruling.entry and ruling.entry.source
    if isinstance(source, Defect):
        sometimes |= not any(id_matches(pattern, check.id) for pattern in source.checks)
        if ruling.standing is Standing.CARRIED and source.sometimes and GENERATED not in check.evidence:
            yield told | {"code": source.codes, "max_size": source.max_size, "intermittent": True}, source.sometimes
    faults = [] if ruling.standing in _NO_NEWS and GENERATED in check.evidence else check.failures or [check]
    faults = [each for each in (*faults, *unlisted(check)) if each.fault not in held_back]
    by_code = {each.fault.code: each for each in sorted(faults, key=lambda one: one.fault.size or 0)}
    for code, each in by_code.items():
        if code != CONTROL_FAILED:
            named = (
                {"code": literal(code)} if code else {"symptom": pattern_of(each.said), "fault": str(each.fault.kind)}
            )
            yield told | named | {"max_size": _bound(each.fault), "intermittent": sometimes}, [literal(check.id)]


class _Entries:
    """The checks of each entry to write."""

    def __init__(self, new: Report) -> None:
        self._new, self.tables = new, dict[Fields, dict[str, None]]()

    def _add(self, fields: dict[str, Any], target: str, checks: Sequence[str]) -> None:
        device = "" if self._new.settings.device == CPU.name else self._new.settings.device
        whole = {"builds": self._new.target(target).names[0], **fields, "device": device}
        given = tuple((key, value) for key, value in whole.items() if value or isinstance(value, float))
        self.tables.setdefault(given, {}).update(dict.fromkeys(checks))

    def add_ruling(self, ruling: Ruling, reason: str, held_back: Sequence[Failure] = ()) -> None:
        for fields, checks in _entries(ruling, reason, held_back):
            self._add(fields, ruling.check.target, checks)

    def add_case(self, case: SpeedCase, reason: str) -> None:
        if case.slower and case.ratio and not case.accepted:
            bound = round(case.ratio * _RATIO_ROOM, 2)
            self._add({"reason": reason, "max_ratio": bound}, case.name.split()[0], [case.id])


def entries_for(verdict: Verdict, reason: str | None) -> dict[Fields, dict[str, None]]:
    entries = _Entries(verdict.new)
    carried = [each for each in verdict.that(Standing.CARRIED) if not each.listed_on_new]
    for ruling in carried + [each for each in verdict.that(Standing.CHANGED) if unlisted(each.check)]:
        entries.add_ruling(ruling, "it failed on the build before too")
    if reason:
        for ruling in verdict.that(*_NEW_NEWS, relied_on=True):
            for each in (ruling, *(other for other in ruling.others if other.standing in _NEW_NEWS)):
                entries.add_ruling(each, reason)
        for case in verdict.speed or ():
            entries.add_case(case, reason)
    return entries.tables


def write_acceptance(verdict: Verdict, path: Path, reason: str | None) -> int:
    """Lists the failures that both builds share, and with a `reason` the regressions too. Counts the new entries."""
    if tables := entries_for(verdict, reason):
        with editing(path):
            _append(tables, path)
    return len(tables)


def accept(chosen: Sequence[Finding], verdict: Verdict, path: Path, reason: str) -> None:
    """Lists these findings and no others, even where one check has shown several."""
    entries = _Entries(verdict.new)
    others = [each.check for finding in findings_of(verdict) if finding not in chosen for each in finding.rulings]
    for finding in chosen:
        if finding.case:
            entries.add_case(finding.case, reason)
        for ruling in finding.rulings:
            if (check := ruling.check).fault.code == CONTROL_FAILED:
                raise BadInput(f"{finding.name} cannot be accepted: the server then served no request at all")
            held_back = [each.fault for each in others if each.id == check.id and each.fault != check.fault]
            entries.add_ruling(ruling, reason, held_back)
    if entries.tables:
        with editing(path):
            _append(entries.tables, path)


def _append(tables: dict[Fields, dict[str, None]], path: Path) -> None:
    document = tomlkit.parse(read_text(path).removesuffix("\n") + "\n" if path.exists() else "")
    document["format"] = FORMAT
    failures = document.setdefault("failure", tomlkit.aot())
    for fields, checks in tables.items():
        table = tomlkit.table() if isinstance(failures, tomlkit.items.AoT) else tomlkit.inline_table()
        table["checks"] = tomlkit.item(list(checks)).multiline(len(checks) > 1)
        for key, value in fields:
            plain = key in ("symptom", "code") and isinstance(value, str) and "'" not in value and value.isprintable()
            table[key] = tomlkit.string(value, literal=True) if plain else value
        failures.append(table)
    text = tomlkit.dumps(document)
    with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:  # never replace a list with one that does not read
        write_text(draft := Path(scratch, path.name), text)
        load_known_failures(draft)
    write_text(path, with_line_ends_of(path, text))
