"""Several check reports as one Markdown table of builds by checks."""

import re
from collections.abc import Sequence

from pinproof.config.targets import IK, LLAMA
from pinproof.results.report.markdown import table
from pinproof.results.report.summary import tally
from pinproof.results.verdict import Verdict
from pinproof.system.text import code_span

_SIGNS = {"passed": ".", "known": "K", "failed": "**F**", "unsupported": "-", "error": "**E**"}
_LEGEND = "`.` passed, `K` known failure, `F` failed, `-` unsupported, `E` could not be judged, blank: does not apply."


def _row_name(check_id: str) -> str:
    """Both dialects of llama-server share a row."""
    return re.sub(rf"\[({LLAMA.name}|{IK.name})(-|(?=\]))", "[", check_id).removesuffix("[]")


def matrix_markdown(verdicts: Sequence[Verdict]) -> str:
    reports = [each.new for each in verdicts]
    labels = [code_span(report.title) for report in reports]
    totals = [["build", "listed as", "checks"]]
    for label, report in zip(labels, reports, strict=True):
        builds = dict.fromkeys(target.build or target.pin for target in report.targets)
        totals.append([label, code_span(", ".join(builds)), tally(report.checks)])
    columns = [{_row_name(check.id): check for check in report.checks} for report in reports]
    rows = [["check", *labels]]
    for name in sorted({name for column in columns for name in column}):
        cells = [column.get(name) for column in columns]
        if any(cell and cell.seen != "passed" for cell in cells):
            rows.append([code_span(name), *(_SIGNS[cell.outcome] if cell else "" for cell in cells)])
    parts = [table(totals), f"Checks that pass wherever they apply are left out. {_LEGEND}", table(rows)]
    return "\n\n".join(parts if rows[1:] else parts[:1]) + "\n"
