"""Writes a verdict in the formats that were asked for."""

from collections.abc import Callable
from contextlib import suppress
from html import escape
from pathlib import Path

from pinproof.config.spec import DEFAULT_ARTIFACTS, ReportFiles, Spec
from pinproof.errors import HOLDS, PinproofError
from pinproof.results.records import Json, header
from pinproof.results.report import html, junit, markdown
from pinproof.results.report.documents import to_json
from pinproof.results.report.last_run import remember
from pinproof.results.report.reproductions import with_scripts
from pinproof.results.verdict import Verdict
from pinproof.system.files import user_path
from pinproof.system.outlet import publish_json, publish_text
from pinproof.system.text import code_block

NOTHING_TO_COMPARE = "nothing to compare"


def publish(text: str, report: Verdict | Json, files: ReportFiles) -> None:
    """Neither a closed pipe nor a full disk may cost both the files and the printed verdict."""
    try:
        write_reports(report, files)
    finally:
        print(text)


def concluded(verdict: Verdict, spec: Spec) -> Verdict:
    """Leaves what the user's next step needs: a script for each finding, and the run for `pinproof accept`."""
    remember(verdict := with_scripts(verdict, spec.artifacts), spec.known_file)
    if not spec.artifacts and Path(DEFAULT_ARTIFACTS).is_dir():
        with suppress(PinproofError):
            publish_text(Path(DEFAULT_ARTIFACTS, ".gitignore"), "*\n")
    return verdict


def publish_nothing(text: str, files: ReportFiles) -> None:
    """For a branch that gives nothing to compare. Whoever reads the reports still finds them."""
    lists: Json = {key: [] for key in ("regressed", "changed", "fixed", "accepted", "flaky", "findings")}
    pages = [
        (files.markdown, f"## pinproof: {NOTHING_TO_COMPARE}\n\n{code_block(text)}\n"),
        (files.html, f"<!doctype html>\n<title>pinproof</title>\n<pre>{escape(text)}</pre>\n"),
        (files.junit, '<?xml version="1.0"?>\n<testsuites name="pinproof" tests="0"/>\n'),
    ]
    for path, page in pages:
        if path:
            publish_text(user_path(path), page)
    publish(text, header("diff") | {"verdict": NOTHING_TO_COMPARE, "exit_status": HOLDS} | lists, files)


def write_reports(report: Verdict | Json, files: ReportFiles) -> None:
    """A command with no verdict on checks has only its JSON."""
    if files.json:
        publish_json(user_path(files.json), to_json(report) if isinstance(report, Verdict) else report)
    if isinstance(report, Verdict):
        formats: list[tuple[str | None, Callable[[Verdict], str]]] = [
            (files.junit, junit.junit_xml),
            (files.markdown, markdown.verdict_markdown),
            (files.html, html.verdict_html),
        ]
        for path, render in formats:
            if path:
                publish_text(user_path(path), render(report))
