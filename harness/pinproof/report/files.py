"""Writes a verdict in the formats that were asked for."""

from collections.abc import Callable

from pinproof.files import user_path, write_json, write_text
from pinproof.report import html, junit, markdown
from pinproof.report.documents import to_json
from pinproof.spec.model import ReportFiles
from pinproof.verdicts.records import Json
from pinproof.verdicts.verdict import Verdict


def publish(text: str, report: Verdict | Json, files: ReportFiles) -> None:
    """Neither a closed pipe nor a full disk may cost both the files and the printed verdict."""
    try:
        write_reports(report, files)
    finally:
        print(text)


def write_reports(report: Verdict | Json, files: ReportFiles) -> None:
    """A command with no verdict on checks has only its JSON."""
    if files.json:
        write_json(user_path(files.json), to_json(report) if isinstance(report, Verdict) else report)
    if isinstance(report, Verdict) or report["kind"] in ("check", "diff"):
        is_diff = report.old is not None if isinstance(report, Verdict) else report["kind"] == "diff"
        formats: list[tuple[str | None, Callable[[Verdict | Json], str]]] = [
            (files.junit, junit.check_junit),
            (files.markdown, markdown.diff_markdown if is_diff else markdown.check_markdown),
            (files.html, html.diff_html if is_diff else html.check_html),
        ]
        for path, render in formats:
            if path:
                write_text(user_path(path), render(report))
