"""Writes a report in the formats that were asked for."""

import os
from typing import Any

from pinproof.errors import BadInput
from pinproof.files import user_path, write_json, write_text
from pinproof.report import html, junit, markdown
from pinproof.report.results import Json

_RENDERERS: dict[str, dict[str, Any]] = {
    "check": {"junit": junit.check_junit, "markdown": markdown.check_markdown, "html": html.check_html},
    "diff": {"junit": junit.diff_junit, "markdown": markdown.diff_markdown, "html": html.diff_html},
}


def check_writable(values: Any) -> None:
    """Before a long run, not after it."""
    for name in ("json", "junit", "markdown", "html"):
        if given := getattr(values, name, None):
            path = user_path(given)
            folder = next(parent for parent in path.parents if parent.exists())
            if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
                raise BadInput(f"--{name}: cannot write {path}" + (": it is a folder" if path.is_dir() else ""))


def publish(text: str, report: Json, values: Any) -> None:
    """Neither a closed pipe nor a full disk may cost both the files and the printed verdict."""
    try:
        write_reports(report, values)
    finally:
        print(text)


def write_reports(report: Json, values: Any) -> None:
    if values.json:
        write_json(user_path(values.json), report)
    for name, render in _RENDERERS.get(report["kind"], {}).items():
        if path := getattr(values, name, None):
            write_text(user_path(path), render(report))
