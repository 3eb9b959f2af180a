"""Check reports as plain JSON, for programs that handle them so. `pinproof.verdicts` has the typed form."""

from pathlib import Path

from pinproof.report.script import script
from pinproof.resources import FOLDERS, PROMISES
from pinproof.verdicts.records import FORMAT, OUTCOMES, CheckResult, Json, Reproduction, header
from pinproof.verdicts.storage import read_document, report_from_json, report_to_json

__all__ = ["FOLDERS", "FORMAT", "OUTCOMES", "PROMISES", "Json", "conclude", "header", "label_of", "load_report"]


def conclude(report: Json) -> Json:
    """Add `exit_status`, and `reasons` why the run verified less than was asked."""
    return report_to_json(report_from_json({**report, "exit_status": None}))


def load_report(path: Path, kinds: tuple[str, ...] = ("check",)) -> Json:
    document = read_document(path, kinds)
    return report_to_json(report_from_json(document, path)) if document["kind"] == "check" else document


def label_of(report: Json) -> str:
    return report_from_json(report).title


def raw_outcome(check: Json) -> str:
    return CheckResult.model_validate(check).seen


def summary_of(check: Json) -> str:
    return CheckResult.model_validate(check).said


def script_of(steps: Json, summary: str) -> str:
    return script(Reproduction.model_validate(steps), summary)
