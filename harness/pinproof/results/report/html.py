"""Reports as one HTML page with no script and nothing to fetch."""

from pathlib import Path

import jinja2

from pinproof.models import vocabulary
from pinproof.results.records import CheckResult, Json, Report
from pinproof.results.report.provenance import provenance
from pinproof.results.report.script import script
from pinproof.results.report.sections import sections
from pinproof.results.report.summary import summary_of, upstream_links, verdict_line
from pinproof.results.verdict import HARMS, Standing, Verdict, worst
from pinproof.system.text import printable

_WIDTH, _HEIGHT, _MARGIN = 440, 190, 42


def _token_columns(check: CheckResult) -> list[Json]:
    diff = check.evidence.get("token_diff")
    if not diff:
        return []
    models = check.reproduction.models if check.reproduction else []
    readable = bool(models) and all(model.probe for model in models)

    def show(tokens: list[int], index: int) -> str:
        if index >= len(tokens):
            return ""
        token = tokens[index]
        known = readable and isinstance(token, int) and 0 <= token < vocabulary.SIZE
        return f"{token} {vocabulary.PIECES[token].decode(errors='replace')!r}" if known else str(token)

    end = min(diff["index"] + 6, max(len(diff["expected"]), len(diff["actual"])))
    return [
        {
            "index": index,
            "expected": show(diff["expected"], index),
            "actual": show(diff["actual"], index),
            "margin": diff["margins"][index] if index < len(diff["margins"]) else "",
            "first": index == diff["index"],
        }
        for index in range(max(0, diff["index"] - 6), end)
    ]


def _plot(title: str, trace: list[list[int]]) -> Json:
    """Prompt length and cache_n at each step, in SVG coordinates."""
    top = max(1, *(value for step in trace for value in step))

    def line(column: int) -> list[tuple[float, float, int]]:
        across = (_WIDTH - 2 * _MARGIN) / max(len(trace) - 1, 1)
        rise = (_HEIGHT - _MARGIN - 12) / top
        return [
            (round(_MARGIN + i * across, 1), round(_HEIGHT - _MARGIN - step[column] * rise, 1), step[column])
            for i, step in enumerate(trace)
        ]

    return {"title": title, "top": top, "steps": len(trace), "lines": {"prompt": line(0), "cached": line(1)}}


def _page(reports: list[Report], last: Verdict, title: str, status: int) -> str:
    columns = [{check.id: check for check in report.checks} for report in reports]
    cells = {each: [column.get(each) for column in columns] for report in columns for each in report}
    rows = [
        {"id": each, "cells": row, "notable": any(cell and cell.outcome != "passed" for cell in row)}
        for each, row in cells.items()
    ]
    plots = [
        _plot(f"{report.title}: {check.id.partition('::')[2]}", trace)
        for report in reports[-2:]
        for check in report.checks
        if (trace := check.evidence.get("cache_trace"))
    ]
    environment = jinja2.Environment(autoescape=True, finalize=printable, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    failures = last.that(*HARMS, Standing.UNLISTED) + last.that(Standing.ACCEPTED, Standing.KNOWN)
    return template.render(
        reports=reports,
        verdict=title,
        status=status,
        summary=summary_of(last),
        scripts=last.scripts,
        upstream_links=upstream_links,
        changes=sections(last),
        detailed=[ruling.check for ruling in failures],
        rows=rows,
        plots=plots,
        token_columns=_token_columns,
        size=(_WIDTH, _HEIGHT, _MARGIN),
        provenance=provenance,
        script=script,
    )


def matrix_html(verdicts: list[Verdict]) -> str:
    return _page([verdict.new for verdict in verdicts], verdicts[-1], f"{len(verdicts)} builds", worst(verdicts))


def verdict_html(verdict: Verdict) -> str:
    reports = [report for report in (verdict.old, verdict.new) if report]
    return _page(reports, verdict, verdict_line(verdict), verdict.status)
