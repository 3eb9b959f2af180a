"""Diffs as plain JSON, for programs that handle them so. `pinproof.verdicts` has the typed form."""

from pinproof.report import sections as typed
from pinproof.report.documents import as_verdict, to_json
from pinproof.verdicts.records import Json


def compare_reports(old: Json, new: Json) -> Json:
    return conclude_diff({"old": old, "new": new})


def conclude_diff(diff: Json) -> Json:
    """Add `verdict` and `exit_status`."""
    return to_json(as_verdict(diff))


def sections(diff: Json) -> list[tuple[str, list[tuple[str, str]]]]:
    return [(section.title, section.entries) for section in typed.sections(as_verdict(diff))]
