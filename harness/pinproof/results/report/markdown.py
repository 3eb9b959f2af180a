"""Reports as Markdown that fits a pull request comment."""

import re

from pinproof.results.defects.catalogue import is_our_text
from pinproof.results.findings import Finding
from pinproof.results.records import Report
from pinproof.results.report.provenance import provenance
from pinproof.results.report.script import script
from pinproof.results.report.summary import summary_of, upstream_links
from pinproof.results.report.terminal import detail_text
from pinproof.results.verdict import Standing, Verdict
from pinproof.system.text import code_block, code_span

MAX_BYTES = 60_000  # GitHub takes 65,536 characters
_LONGEST_SCRIPT, _LONGEST_NOTES, _LONGEST_DETAIL, _MOST_FINDINGS = 7500, 6000, 12_000, 20


def table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _prose(text: str) -> str:
    """The catalogue's sentences are set as prose. All other text may be a user's, or a model's."""
    return re.sub(r"([\\`*_\[\]<>&#@~|$])", r"\\\1", text) if is_our_text(text) else code_span(text[:400])


def _finding(finding: Finding, reproduction: str) -> str:
    both = ", on the old build too" * (finding.standing is Standing.UNLISTED)
    links = ", ".join(f"[{code_span(name)}]({url})" for name, url in upstream_links(finding.link))
    places = [f"Upstream: {links}"] * bool(links) + [f"Reproduce: {code_span(reproduction)}"] * bool(reproduction)
    lines = [
        f"- **{finding.kind}** {code_span(finding.name)} ({code_span(finding.whom[:200])}{both})",
        _prose(finding.sentence),
        *([f"Expected: {code_span(finding.expected[:300])}"] if finding.expected else []),
        *([f"Workaround: {_prose(finding.workaround)}"] if finding.workaround else []),
        " \u00b7 ".join(places),
    ]
    return "<br>".join(filter(None, lines))


def _provenance(report: Report) -> str:
    rows = (f"  {key}: {value}" for key, value in provenance(report) if key != "model" and "flags" not in key)
    return "\n".join([f"{report.title}:", *rows])


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[cut; the JSON and HTML reports have the rest]"


def verdict_markdown(verdict: Verdict) -> str:
    summary = summary_of(verdict)
    word, _, rest = summary.headline.partition(": ")
    shown, more = summary.findings[:_MOST_FINDINGS], summary.findings[_MOST_FINDINGS:]
    notes = "\n".join(f"{label}: {text}" for label, texts in summary.notes.items() for text in texts)
    parts = [
        f"## pinproof: {word}",
        code_span(rest[:1000]),
        summary.unverified and code_block(_cut("\n".join(summary.unverified), _LONGEST_NOTES)),
        "\n".join(_finding(each, verdict.scripts.get(each.name, "").rpartition("/")[2]) for each in shown),
        more and f"And {len(more)} more: {code_span(', '.join(each.name for each in more)[:2000])}",
        summary.rest and f"Also: {summary.rest}.",
        notes and code_block(_cut(notes, _LONGEST_NOTES)),
        _next_step(summary.next_step),
    ]
    reports = filter(None, [verdict.old, verdict.new])
    folded = [
        _folded("Each check", code_block(_cut("\n\n".join(detail_text(verdict)), _LONGEST_DETAIL))),
        _folded("Pins, checksums and hardware", code_block(_cut("\n".join(map(_provenance, reports)), 4000))),
        *_reproduction(shown),
    ]
    text = "\n\n".join(part for part in parts if isinstance(part, str) and part)
    text = text if len(text.encode()) < MAX_BYTES else "\n\n".join([f"## pinproof: {word}", code_span(rest[:1000])])
    for part in folded:
        text += f"\n\n{part}" * (len(f"{text}{part}".encode()) + 3 < MAX_BYTES)
    return f"{text}\n"


def _next_step(text: str) -> str:
    lead, is_a_command, command = text.partition(": pinproof ")
    if not is_a_command:
        return text
    return f"{lead}: {code_span(f'pinproof {command}')}. For a run in CI, add `--from` and its JSON report."


def _reproduction(findings: list[Finding]) -> list[str]:
    """Of the worst finding that has one. The others are among the run's files."""
    for finding in findings:
        check = finding.rulings[0].check if finding.rulings else None
        if check and check.reproduction and len(text := script(check.reproduction, check.said)) <= _LONGEST_SCRIPT:
            return [_folded(f"Reproduction of {finding.name}", code_block(text, "sh"))]
    return []
