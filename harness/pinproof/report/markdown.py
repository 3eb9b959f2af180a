"""Reports as Markdown that fits a pull request comment."""

from pinproof.report.changes import sections
from pinproof.report.provenance import provenance
from pinproof.report.results import Json, label_of, script_of, summary_of
from pinproof.report.terminal import check_headline, grouped, promise_rows
from pinproof.report.text import code_block, code_span

MAX_BYTES = 60_000  # GitHub takes 65,536 characters
_LONGEST_SCRIPT = 6000


def table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _reproduction(check: Json) -> list[str]:
    script = script_of(check["reproduction"], summary_of(check)) if "reproduction" in check else ""
    if not script or len(script) > _LONGEST_SCRIPT:
        return []
    return [_folded("Reproduction", f"{code_span(check['id'])}\n\n{code_block(script, 'sh')}")]


def _provenance(report: Json) -> str:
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


def _lead(verdict: str, reasons: list[str]) -> list[str]:
    word, _, rest = verdict.partition(": ")
    return [f"## pinproof: {word}", code_span(rest), *([code_block("\n".join(reasons)[:3000])] if reasons else [])]


def check_markdown(report: Json) -> str:
    heading, *rows = promise_rows(report)
    lead = _lead(check_headline(report), report["reasons"])
    lead.append(table([list(map(code_span, heading)), *([code_span(name), *cells] for name, *cells in rows)]))
    failed = [check for check in report["checks"] if check["outcome"] == "failed"]
    body = [f"**Failed** {code_span(check['id'])}\n\n{code_block(check.get('message', ''))}" for check in failed]
    for outcome in ("error", "known", "unsupported"):
        causes = [f"{len(group)} x {cause}" for cause, group in grouped(report["checks"], outcome).items()]
        body += [f"**{outcome.title()}**\n\n{code_block(chr(10).join(causes)[:8000])}"] if causes else []
    return _fit(lead, body + [part for check in failed for part in _reproduction(check)], [_provenance(report)])


def diff_markdown(diff: Json) -> str:
    body = []
    for title, entries in sections(diff):
        body.append(f"### {title} ({len(entries)})")
        if any(detail for _, detail in entries):
            body += [
                f"{code_span(name)}\n\n{code_block(detail)}" if detail else code_span(name) for name, detail in entries
            ]
        else:
            body.append("\n".join(f"- {code_span(name[:3000])}" for name, _ in entries))
    body += [part for check in diff["regressed"] + diff["new_failures"] for part in _reproduction(check)]
    tail = [f"{code_span(label_of(diff[side]))}\n\n{_provenance(diff[side])}" for side in ("old", "new")]
    return _fit(_lead(diff["verdict"], diff["reasons"]), body, tail)
