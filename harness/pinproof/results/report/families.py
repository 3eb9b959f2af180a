"""The Markdown table of families by builds, from the JSON reports of `pinproof check`."""

import re
from collections.abc import Sequence
from pathlib import Path

from pinproof.models.families.spec import all_specs
from pinproof.results.storage import read_report

_LETTERS = {"golden": "G", "append": "A", "roll": "R", "restored": "S", "batch": "B", "default": "D"}
_CASE = re.compile(r"architectures/test_\w+\.py::test_(\w+)\[llama-(.+)\]")


def families_by_builds(reports: Sequence[Path]) -> str:
    columns = dict(map(_column, reports))
    rows = [["Spec", "Golden", *columns], ["---"] * (2 + len(columns))]
    for spec in all_specs():
        source = "HF" if spec.converted else ""
        rows.append([spec.name, source, *(_cell(column.get(spec.name, {})) for column in columns.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _column(path: Path) -> tuple[str, dict[str, dict[str, str]]]:
    """A build's name, and each spec's outcomes by the letter of the check."""
    report, outcomes = read_report(path), dict[str, dict[str, str]]()
    for check in report.checks:
        if case := _CASE.fullmatch(check.id):
            letters = [letter for word, letter in _LETTERS.items() if word in case[1]]
            outcomes.setdefault(case[2], {}).update(dict.fromkeys(letters, check.seen))
    return report.title.removeprefix("pypi:llama-cpp-python=="), outcomes


def _cell(outcomes: dict[str, str]) -> str:
    seen = set(outcomes.values())
    if not seen or "error" in seen:
        return "?"
    if "failed" in seen:
        return f"**{''.join(letter for letter in _LETTERS.values() if outcomes.get(letter) == 'failed')}**"
    return "ok" if "passed" in seen else "-"
