"""Reports for a terminal."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from pinproof.results.records import CheckResult, Json, Report
from pinproof.results.report.sections import Section, by_cause, notes, sections, tally, verdict_line
from pinproof.results.verdict import HARMS, Verdict
from pinproof.system.resources import FOLDERS
from pinproof.system.text import headline, plural, printable


def promise_rows(report: Report) -> list[list[str]]:
    """The promise-by-target table, heading first."""
    rows = [["promise", *(f"{each.name} {each.pin} ({each.runtime})" for each in report.targets)]]
    for promise in dict.fromkeys([*FOLDERS, *(check.promise for check in report.checks)]):
        if mine := [check for check in report.checks if check.promise == promise]:
            rows.append([promise, *(tally([c for c in mine if c.target == each.name]) for each in report.targets)])
    return rows


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def grouped(checks: Sequence[CheckResult], outcome: str) -> dict[str, list[CheckResult]]:
    """Checks with this outcome, by cause: one missing compiler is one message, not fifty."""
    groups = defaultdict(list)
    for check in checks:
        if check.outcome == outcome:
            listed = check.known and ("accepted: " if check.known.own else "") + check.known.reason
            groups[listed or check.said].append(check)
    return groups


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _section_text(section: Section) -> str:
    if section.folded:
        return f"{section.heading}: in the JSON, Markdown and HTML reports"
    lines = [f"{section.heading}:"]
    for name, detail in section.entries:
        lines += [f"  {name}", *([_indented(_indented(detail))] if detail else [])]
    return "\n".join(lines)


def _conclusion(verdict: Verdict) -> str:
    return "\n".join([verdict_line(verdict), *(f"  {note}" for note in notes(verdict))])


def check_text(verdict: Verdict, details: bool = True) -> str:
    checks, parts = verdict.new.checks, []
    if details:
        for relied_on, word in ((True, "FAILED"), (False, "FAILED, outside what you rely on:")):
            for first, *rest in by_cause(verdict.that(*HARMS, relied_on=relied_on)):
                lines = [first.check.message or first.check.said, *(f"also: {each.check.id}" for each in rest)]
                parts.append("\n".join([f"{word} {first.check.id}", *map(_indented, lines)]))
        for error, *others in grouped(checks, "error").values():
            more = f" and {len(others)} more" if others else ""
            parts.append(f"ERROR {error.id}{more}\n{_indented(error.message)}")
    for outcome in ("known", "unsupported"):
        if groups := grouped(checks, outcome):
            lines = [f"{len(group):4} x {headline(cause)[:170]}" for cause, group in groups.items()]
            parts.append("\n".join([f"{outcome}:", *lines]))
    shown = {check.known.name for check in checks if check.known}
    if absent := sorted({name for check in checks for name in check.not_shown} - shown):
        parts.append(f"note: this build may have these defects, but they did not show: {', '.join(absent)}")
    if ties := sum(len(check.evidence.get("rounding", ())) for check in checks):
        parts.append(f"rounding: {plural(ties, 'near-tie')} went the other way")
    parts += [_study_text(check.evidence["study"]) for check in checks if "study" in check.evidence]
    if timed := [(check.id, check.evidence["speed"]) for check in checks if "speed" in check.evidence]:
        rows = [[name, *(f"{key} {value:g}" for key, value in figures.items()), ""][:5] for name, figures in timed]
        parts.append(table(rows))
    parts += map(_section_text, sections(verdict))
    if checks:
        parts.append(table(promise_rows(verdict.new)))
    return printable("\n\n".join([*parts, _conclusion(verdict)]))


def _study_text(study: Json) -> str:
    return "agreement study:\n" + _indented(table([[key, f"{value:g}"] for key, value in study.items()]))


def diff_text(verdict: Verdict) -> str:
    found = sections(verdict)
    folded = "\n".join(_section_text(section) for section in found if section.folded)
    parts = [_conclusion(verdict), *(_section_text(section) for section in found if not section.folded), folded]
    return printable("\n\n".join(filter(None, parts)))
