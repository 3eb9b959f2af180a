"""Reports as Markdown that fits a pull request comment."""

from collections.abc import Sequence

from pinproof.results.records import Report
from pinproof.results.report.provenance import provenance
from pinproof.results.report.script import script
from pinproof.results.report.sections import Section, by_cause, notes, sections, verdict_line
from pinproof.results.report.terminal import grouped, promise_rows
from pinproof.results.verdict import HARMS, Finding, Verdict
from pinproof.system.text import code_block, code_span

MAX_BYTES = 60_000  # GitHub takes 65,536 characters
_LONGEST_SCRIPT = 7500


def table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _reproductions(findings: Sequence[Finding]) -> list[str]:
    """One for each cause."""
    checks = [group[0].check for group in by_cause(findings)]
    scripts = {check.id: script(check.reproduction, check.said) for check in checks if check.reproduction}
    return [
        _folded("Reproduction", f"{code_span(check)}\n\n{code_block(text, 'sh')}")
        for check, text in scripts.items()
        if len(text) <= _LONGEST_SCRIPT
    ]


def _provenance(report: Report) -> str:
    lines = "\n".join(f"{key}: {value}" for key, value in provenance(report))
    return _folded("Pins, checksums, flags, models and hardware", code_block(lines[:9000]))


def _fit(lead: list[str], body: list[str], tail: list[str]) -> str:
    room = MAX_BYTES - sum(len(part.encode()) + 2 for part in lead + tail) - 200
    kept: list[str] = []
    for part in body:
        if (room := room - len(part.encode()) - 2) < 0:
            kept.append(
                f"{len(body) - len(kept)} more entries do not fit a comment; the JSON and HTML reports have them."
            )
            break
        kept.append(part)
    return "\n\n".join(lead + kept + tail) + "\n"


def _lead(verdict: Verdict) -> list[str]:
    (word, _, rest), said = verdict_line(verdict).partition(": "), notes(verdict)
    return [f"## pinproof: {word}", code_span(rest), *([code_block("\n".join(said)[:3000])] if said else [])]


def _section(section: Section) -> list[str]:
    if any(detail for _, detail in section.entries):
        parts = [
            f"{code_span(name)}\n\n{code_block(detail)}" if detail else code_span(name)
            for name, detail in section.entries
        ]
    else:
        parts = ["\n".join(f"- {code_span(name[:3000])}" for name, _ in section.entries)]
    return [_folded(section.heading, "\n\n".join(parts))] if section.folded else [f"### {section.heading}", *parts]


def check_markdown(verdict: Verdict) -> str:
    (heading, *rows), lead = promise_rows(verdict.new), _lead(verdict)
    lead.append(table([list(map(code_span, heading)), *([code_span(name), *cells] for name, *cells in rows)]))
    failed = sorted(verdict.that(*HARMS), key=lambda each: not each.relied_on)
    body = [
        f"**Failed{'' if each.relied_on else ', outside what you rely on'}** {code_span(each.check.id)}"
        f"\n\n{code_block(each.check.message)}"
        for each in failed
    ]
    for outcome in ("error", "known", "unsupported"):
        causes = [f"{len(group)} x {cause}" for cause, group in grouped(verdict.new.checks, outcome).items()]
        body += [f"**{outcome.title()}**\n\n{code_block(chr(10).join(causes)[:8000])}"] if causes else []
    body += [part for section in sections(verdict) for part in _section(section)]
    return _fit(lead, body + _reproductions(failed), [_provenance(verdict.new)])


def diff_markdown(verdict: Verdict) -> str:
    body = [part for section in sections(verdict) for part in _section(section)]
    tail = [f"{code_span(report.title)}\n\n{_provenance(report)}" for report in (verdict.old, verdict.new) if report]
    return _fit(_lead(verdict), body + _reproductions(verdict.that(*HARMS, relied_on=True)), tail)
