"""What changed between two builds that no check fails on: fields, flags, defaults and rounding."""

from dataclasses import dataclass
from typing import Any

from pinproof.results.contrast import changes_of_meaning
from pinproof.results.records import Json, Report
from pinproof.results.verdict import Verdict

PARTS = ("fields", "flags", "defaults", "meaning")


@dataclass(frozen=True)
class TableChanges:
    added: list[str]
    removed: list[str]
    changed: list[tuple[str, Any, Any]]

    def to_json(self) -> Json:
        changed = [{"name": name, "old": old, "new": new} for name, old, new in self.changed]
        return {"added": self.added, "removed": self.removed, "changed": changed}


def _survey(report: Report, part: str) -> Json | None:
    found = [check.evidence[part] for check in report.checks if isinstance(check.evidence.get(part), dict)]
    return {key: value for table in found for key, value in table.items()} if found else None


def table_changes(verdict: Verdict, part: str) -> TableChanges:
    before, after = _survey(verdict.old, part) if verdict.old else None, _survey(verdict.new, part)
    if before is None or after is None:
        return TableChanges([], [], [])

    def outermost(keys: set[str]) -> list[str]:
        return sorted(key for key in keys if not any(key.startswith((f"{other}.", f"{other}[")) for other in keys))

    changed = sorted(changes_of_meaning(before, after), key=lambda change: change[0])
    return TableChanges(outermost(after.keys() - before.keys()), outermost(before.keys() - after.keys()), changed)


def successors(verdict: Verdict, removed: list[str]) -> dict[str, str]:
    """For a removed flag, what NEW's help names in its place."""
    hints = _survey(verdict.new, "replacements") or {}
    before, after = ((side and _survey(side, "flag_meanings")) or {} for side in (verdict.old, verdict.new))
    alike = {meaning: flag for flag, meaning in sorted(after.items(), key=lambda item: len(item[0]))}
    found = {flag: hints.get(flag) or alike.get(before.get(flag)) for flag in removed}
    return {flag: successor for flag, successor in found.items() if successor}


def rounding(verdict: Verdict) -> dict[str, list[str]]:
    found = {}
    for ruling in verdict.rulings:
        if ruling.was:
            was, now = ruling.was.evidence, ruling.check.evidence
            notes = [note for note in now.get("rounding", ()) if note not in was.get("rounding", ())]
            if abs(now.get("golden_rounding", 0) - was.get("golden_rounding", 0)) > 0.015:
                notes.append(
                    f"within {now.get('golden_rounding', 0)} of the golden, was {was.get('golden_rounding', 0)}"
                )
            found[ruling.check.id] = notes + [
                note for note in now.get("changes", ()) if note not in was.get("changes", ())
            ]
    return {check: notes for check, notes in found.items() if notes}
