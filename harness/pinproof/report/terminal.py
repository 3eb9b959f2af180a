"""Reports for a terminal."""

import string
import textwrap
from collections import Counter, defaultdict

from pinproof.report.changes import sections
from pinproof.report.results import FOLDERS, OUTCOMES, VERDICTS, Json, label_of, summary_of
from pinproof.report.text import plural, printable


def tally(checks: list[Json]) -> str:
    counts = Counter(check["outcome"] for check in checks)
    names = {"failed": "FAILED", "error": "ERROR"}
    return ", ".join(f"{counts[each]} {names.get(each, each)}" for each in OUTCOMES if counts[each]) or "-"


def promise_rows(report: Json) -> list[list[str]]:
    """The promise-by-target table, heading first."""
    checks = report["checks"]
    promises = dict.fromkeys([*FOLDERS, *(check["promise"] for check in checks)])
    rows = [["promise", *(f"{each['name']} {each['pin']} ({each['runtime']})" for each in report["targets"])]]
    for promise in promises:
        if mine := [check for check in checks if check["promise"] == promise]:
            cells = [tally([check for check in mine if check["target"] == each["name"]]) for each in report["targets"]]
            rows.append([promise, *cells])
    return rows


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def check_headline(report: Json) -> str:
    partial = " (partial)" if report.get("partial") else ""
    return f"{VERDICTS[report['exit_status']]}{partial}: {label_of(report)}: {tally(report['checks'])}"


def grouped(checks: list[Json], outcome: str) -> dict[str, list[Json]]:
    """Checks with this outcome, by cause: one missing compiler is one message, not fifty."""
    groups = defaultdict(list)
    for check in checks:
        if check["outcome"] == outcome:
            groups[check["known"]["reason"] if "known" in check else summary_of(check)].append(check)
    return groups


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def check_text(report: Json, details: bool = True) -> str:
    checks, parts = report["checks"], []
    if details:
        parts += [
            f"FAILED {each['id']}\n{_indented(each.get('message', ''))}"
            for each in checks
            if each["outcome"] == "failed"
        ]
        for first, *rest in grouped(checks, "error").values():
            more = f" and {len(rest)} more" if rest else ""
            parts.append(f"ERROR {first['id']}{more}\n{_indented(first.get('message', ''))}")
    for outcome in ("known", "unsupported"):
        if groups := grouped(checks, outcome):
            lines = [
                f"{len(group):4} x {cause.splitlines()[0][:170] if cause else ''}" for cause, group in groups.items()
            ]
            parts.append("\n".join([f"{outcome}:", *lines]))
    if ties := sum(len(check.get("evidence", {}).get("rounding", ())) for check in checks):
        parts.append(f"rounding: {plural(ties, 'near-tie')} went the other way")
    parts += [_study_text(check["evidence"]["study"]) for check in checks if "study" in check.get("evidence", {})]
    if timed := [(check["id"], check["evidence"]["speed"]) for check in checks if "speed" in check.get("evidence", {})]:
        rows = [[name, *(f"{key} {value:g}" for key, value in figures.items()), ""][:5] for name, figures in timed]
        parts.append(table(rows))
    if checks:
        parts.append(table(promise_rows(report)))
    parts.append("\n".join([check_headline(report), *(f"  {reason}" for reason in report["reasons"])]))
    return printable("\n\n".join(parts))


def _study_text(study: Json) -> str:
    return "agreement study:\n" + _indented(table([[key, f"{value:g}"] for key, value in study.items()]))


def selftest_text(report: Json) -> str:
    """For each promise, a matrix with a row for each check and a lettered column for each mutant."""
    parts = []
    for promise in dict.fromkeys(mutant["promise"] for mutant in report["mutants"]):
        columns = dict(
            zip(string.ascii_letters, (m for m in report["mutants"] if m["promise"] == promise), strict=False)
        )
        lines = [f"{promise}:"]
        lines += [
            f"  {key} {each['name']}{'' if each['caught_by'] else ': NOT CAUGHT'}" for key, each in columns.items()
        ]
        lines.append(f"  {' '.join(columns)}")
        for check in sorted({check for mutant in columns.values() for check in mutant["caught_by"]}):
            marks = ("X" if check in mutant["caught_by"] else "." for mutant in columns.values())
            lines.append(f"  {' '.join(marks)}  {check}")
        parts.append("\n".join(lines))
    if report["never_failed"]:
        parts.append("\n  ".join(["no mutant fails:", *report["never_failed"]]))
    caught = sum(bool(mutant["caught_by"]) for mutant in report["mutants"])
    verdict = f"{VERDICTS[report['exit_status']]}: {caught} of {plural(len(report['mutants']), 'mutant')} caught"
    return printable("\n\n".join([*parts, "\n  ".join([verdict, *report["reasons"]])]))


def diff_text(diff: Json) -> str:
    parts = ["\n".join([diff["verdict"], *(f"  {reason}" for reason in diff["reasons"])])]
    for title, entries in sections(diff):
        lines = [f"{title} ({len(entries)}):"]
        for name, detail in entries:
            lines += [f"  {name}", *([_indented(_indented(detail))] if detail else [])]
        parts.append("\n".join(lines))
    return printable("\n\n".join(parts))
