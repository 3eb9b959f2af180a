"""Writes what a user accepts of a bump into their own list of known failures."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from pinproof.devices import CPU
from pinproof.files import read_text, write_text
from pinproof.known import FORMAT, KnownFailure, load_known_failures
from pinproof.symptoms import CONTROL_FAILED, fault_of, nats_of, pattern_of
from pinproof.verdicts.contrast import BETWEEN_BUILDS
from pinproof.verdicts.verdict import Finding, Standing, Verdict

_NEW_NEWS = (Standing.REGRESSED, Standing.FAILED, Standing.UNLISTED)
_ROOM = 1.5  # the same fault is a little larger on another machine
_RATIO_ROOM = 1.15
Fields = tuple[tuple[str, Any], ...]


def _copied(entry: KnownFailure) -> dict[str, Any]:
    return {key: getattr(entry, key) for key in ("reason", "upstream", "symptom", "fault", "max_nats", "intermittent")}


def _entries(finding: Finding, reason: str) -> Iterator[dict[str, Any]]:
    check, entry = finding.check, finding.entry
    failures, attempts = finding.tries[-1]
    # What only a comparison with OLD shows passes in `check`, where that must not count as a stale entry.
    compared = BETWEEN_BUILDS in check.evidence or check.evidence.get("compared_with_old") or "setup" in check.evidence
    sometimes = 0 < failures < attempts or bool(compared) or check.seen == "unsupported"
    if finding.standing is Standing.CARRIED and entry and entry.names_a_symptom:
        yield _copied(entry) | {"intermittent": entry.intermittent or sometimes}
        return
    for said in [each.said for each in check.failures] or [check.said]:
        if not said.startswith(CONTROL_FAILED):
            nats, fault = nats_of(said), fault_of(said)
            yield {
                "reason": reason + (f" ({entry.reason})" if entry else ""),
                "upstream": entry.upstream if entry else "",
                "symptom": pattern_of(said),
                "fault": fault,
                "max_nats": nats and round(_ROOM * nats + 0.1, 1),
                "intermittent": sometimes,
            }


def _tables(verdict: Verdict, known: Sequence[KnownFailure], reason: str | None) -> dict[Fields, dict[str, None]]:
    """The checks of each entry to write."""
    new, tables = verdict.new, dict[Fields, dict[str, None]]()

    def add(fields: dict[str, Any], target: str, *checks: str) -> None:
        device = "" if new.settings.device == CPU.name else new.settings.device
        whole = {"builds": new.builds_of(target)[0], **fields, "device": device}
        whole["fault"] = str(whole.get("fault", ""))
        tables.setdefault(tuple((key, value) for key, value in whole.items() if value), {}).update(
            dict.fromkeys(checks)
        )

    carried = [each for each in verdict.that(Standing.CARRIED) if not each.listed_on_new(new)]
    for finding in carried + (verdict.that(*_NEW_NEWS, relied_on=True) if reason else []):
        for fields in _entries(finding, reason or "it failed on the build before too"):
            add(fields, finding.check.target, finding.check.id)
    for case in verdict.speed or ():
        if reason and case.slower and case.ratio and not case.accepted:
            add(
                {"reason": reason, "max_ratio": round(case.ratio * _RATIO_ROOM, 2)},
                case.name.partition(" ")[0],
                case.id,
            )
    # A defect that was carried over is also met, now and then, where the old build's list says so.
    for finding in carried:
        builds, device = verdict.old.builds_of(finding.check.target) if verdict.old else [], new.settings.device
        for entry in known:
            same = finding.entry and entry.reason == finding.entry.reason and entry.intermittent
            if same and any(entry.covers(entry.checks[0], build, device) for build in builds):
                add(_copied(entry), finding.check.target, *entry.checks)
    return tables


def write_acceptance(verdict: Verdict, known: Sequence[KnownFailure], path: Path, reason: str | None) -> int:
    """Lists the failures that both builds share, and with a `reason` the regressions too. Counts the new entries."""
    if not (tables := _tables(verdict, known, reason)):
        return 0
    document = tomlkit.parse(read_text(path) if path.exists() else f"format = {FORMAT}\n")
    failures = document.setdefault("failure", tomlkit.aot())
    for fields, checks in tables.items():
        table = tomlkit.table() if isinstance(failures, tomlkit.items.AoT) else tomlkit.inline_table()
        table["checks"] = tomlkit.item(list(checks)).multiline(len(checks) > 1)
        for key, value in fields:
            plain = key == "symptom" and "'" not in value and value.isprintable()
            table[key] = tomlkit.string(value, literal=True) if plain else value
        failures.append(table)
    text = tomlkit.dumps(document)
    with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:  # never replace a list with one that does not read
        write_text(draft := Path(scratch, path.name), text)
        load_known_failures(draft)
    write_text(path, text)
    return len(tables)
