"""Reports for a terminal."""

import itertools
import sys
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum

from pinproof.results.findings import Finding, by_cause
from pinproof.results.records import CheckResult, Json, Report
from pinproof.results.report.sections import Section, sections, speed_text
from pinproof.results.report.summary import Summary, summary_of, tally
from pinproof.results.verdict import HARMS, Standing, Verdict
from pinproof.system.resources import FOLDERS
from pinproof.system.text import headline, plural, printable

_MOST_LINES, _MOST_LINES_IF_GREEN, _WIDTH, _WORST = 45, 12, 120, 3
_MARGIN = " " * len("refused  ")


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
    lines = [f"{section.heading}:"]
    for name, detail in section.entries:
        lines += [f"  {name}", *([_indented(_indented(detail))] if detail else [])]
    return "\n".join(lines)


def _wrapped(text: str, most: int) -> list[str]:
    lines = textwrap.wrap(text, _WIDTH - len(_MARGIN), max_lines=most, break_on_hyphens=False)
    return [_MARGIN + line for line in lines]


class _Room(IntEnum):
    """How much of a finding is shown."""

    NAME = 0
    SENTENCE = 1
    PLACES = 2
    ALL = 3


def _finding_lines(finding: Finding, script: str, room: _Room) -> list[str]:
    whom = finding.whom + ("; the old build has it too" if finding.standing is Standing.UNLISTED else "")
    lines = [f"{finding.kind:{len(_MARGIN)}}{finding.name}  ({whom})"]
    if room >= _Room.SENTENCE:
        lines += _wrapped(finding.sentence, 3 if room is _Room.ALL else 2)
    if room is _Room.ALL:
        more = {"Expected": finding.expected, "Workaround": finding.workaround}
        lines += [line for label, text in more.items() if text for line in _wrapped(f"{label}: {text}", 2)]
    places = {"Upstream": finding.link, "Reproduce": script}
    if room >= _Room.PLACES and any(places.values()):
        lines.append(_MARGIN + "    ".join(f"{label}: {text}" for label, text in places.items() if text))
    return lines


def _findings_within(lines: int, findings: list[Finding], scripts: Mapping[str, str]) -> list[str]:
    """The worst get the most room."""
    shown = findings[: max(lines // 2, 1)]
    rooms = [_Room.NAME] * len(shown)

    def text() -> list[str]:
        parts = (_finding_lines(each, scripts.get(each.name, ""), rooms[at]) for at, each in enumerate(shown))
        rest = f"And {len(findings) - len(shown)} more. " * (shown != findings)
        is_cut = rest or min(rooms) < _Room.PLACES
        return [*itertools.chain(*parts), *([f"{rest}-v shows each in full, with its script."] if is_cut else [])]

    worst = [(_Room.PLACES, index) for index in range(min(len(shown), _WORST))]
    for room, index in (*worst, *itertools.product(list(_Room)[1:], range(len(shown)))) if shown else ():
        before, rooms[index] = rooms[index], max(room, rooms[index])
        if len(text()) > lines:
            rooms[index] = before
            break
    return text() if shown else []


def _ending(summary: Summary, verbose: bool, lines: int) -> list[str]:
    """Notes with one label share a line if they must, since none may be dropped."""
    rest = [f"Also: {summary.rest}." + " -v shows them." * (not verbose)] * bool(summary.rest)
    notes = summary.notes
    if len(rest) + sum(map(len, notes.values())) >= lines and not verbose:
        notes = {label: ["; ".join(texts)] for label, texts in notes.items()}
    told = (f"{label}: {text}" for label, texts in notes.items() for text in texts)
    return [*rest, *told, *filter(None, [summary.next_step])]


def _brief(verdict: Verdict, verbose: bool) -> list[str]:
    summary = summary_of(verdict)
    top = [summary.headline, *(f"  {line}" for text in summary.unverified for line in text.splitlines())]
    ending = _ending(summary, verbose, _MOST_LINES_IF_GREEN - 1)
    room = sys.maxsize if verbose else _MOST_LINES - len(top) - len(ending) - 2
    findings = _findings_within(room, summary.findings, verdict.scripts)
    return ["\n".join(part) for part in ([top, findings, ending] if findings else [top + ending]) if part]


def _measurements(verdict: Verdict) -> list[str]:
    """What a benchmark or a study was run for."""
    checks = verdict.new.checks
    parts = [_study_text(check.evidence["study"]) for check in checks if "study" in check.evidence]
    if timed := [(check.id, check.evidence["speed"]) for check in checks if "speed" in check.evidence]:
        rows = [[name, *(f"{key} {value:g}" for key, value in figures.items()), ""][:5] for name, figures in timed]
        parts.append(table(rows))
    return parts


def verdict_text(verdict: Verdict, verbose: bool = False) -> str:
    parts = [*_brief(verdict, verbose), *_measurements(verdict)]
    if verbose:
        parts += detail_text(verdict)
    elif verdict.speed and not verdict.new.checks:
        parts.append("\n".join(map(speed_text, verdict.speed)))
    return printable("\n\n".join(parts))


def detail_text(verdict: Verdict) -> list[str]:
    return list(map(_section_text, sections(verdict))) if verdict.old else _detail_of_a_check(verdict)


def _detail_of_a_check(verdict: Verdict) -> list[str]:
    checks, parts = verdict.new.checks, []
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
    parts += map(_section_text, sections(verdict))
    return [*parts, table(promise_rows(verdict.new))] if checks else parts


def _study_text(study: Json) -> str:
    return "agreement study:\n" + _indented(table([[key, f"{value:g}"] for key, value in study.items()]))
