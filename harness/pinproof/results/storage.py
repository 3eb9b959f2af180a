"""Reports from and to JSON."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pinproof.errors import UNVERIFIED, BadInput
from pinproof.results.migration import migrated
from pinproof.results.records import FORMAT, REVISION, Json, Report, header
from pinproof.results.verdict import decide
from pinproof.system.files import check_format, parse_json, read_lines

_DERIVED = ("reasons", "not_covered", "exit_status", "revision")


def report_to_json(report: Report) -> Json:
    verdict = decide(report)
    conclusion = {
        "reasons": list(verdict.reasons),
        "not_covered": list(verdict.not_covered),
        "exit_status": verdict.status,
    }
    return header("check") | report.to_json() | conclusion


def report_from_json(document: Json, source: object = "the report") -> Report:
    stored = {key: value for key, value in document.items() if key not in _DERIVED}
    try:
        report = Report.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        if place.endswith(".outcome") and first["type"] == "literal_error":
            raise BadInput(f"{source}: {place} has the unknown outcome {first['input']!r}") from None
        raise BadInput(f"{source} is not a check report: {place}: {first['msg']}") from None
    if not isinstance(revision := document.get("revision", 1), int) or revision > REVISION:
        raise BadInput(f"{source}: revision {revision!r} is not one that this pinproof reads; upgrade it")
    report = migrated(report, revision)
    ids = [check.id for check in report.checks]
    if len(set(ids)) < len(ids):
        raise BadInput(f"{source} has two results for {next(each for each in ids if ids.count(each) > 1)}")
    reasons = document.get("reasons")
    if document.get("exit_status") == UNVERIFIED and isinstance(reasons, list) and not decide(report).reasons:
        return report.but(missing=[*map(str, reasons)])  # its writer knew of a gap that its checks do not show
    return report


def read_document(path: Path, kinds: tuple[str, ...] = ("check",)) -> Json:
    document: Any = parse_json("".join(line for _, line in read_lines(path)), path)
    if not isinstance(document, dict) or "format" not in document:
        raise BadInput(f"{path} is not a pinproof report")
    check_format(document["format"], FORMAT, path)
    if document.setdefault("kind", "check") not in kinds:
        raise BadInput(f"{path} is a {document['kind']} report; this needs one from `pinproof {kinds[0]} --json`")
    return document


def read_report(path: Path) -> Report:
    return report_from_json(read_document(path), path)
