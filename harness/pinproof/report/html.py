"""Reports as one HTML page with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

import jinja2

from pinproof.models import vocabulary
from pinproof.report.changes import sections
from pinproof.report.provenance import provenance
from pinproof.report.results import Json, label_of, raw_outcome, script_of, summary_of
from pinproof.report.terminal import check_headline
from pinproof.report.text import printable

_WIDTH, _HEIGHT, _MARGIN = 440, 190, 42


def _token_columns(check: Json) -> list[Json]:
    diff = check.get("evidence", {}).get("token_diff")
    if not diff:
        return []
    models = check.get("reproduction", {}).get("models", ())
    readable = bool(models) and all(model["probe"] for model in models)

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


def _page(
    reports: list[Json], verdict: str, status: int, reasons: list[str], changes: Any, detailed: list[Json]
) -> str:
    columns = [{check["id"]: check for check in report["checks"]} for report in reports]
    ids = dict.fromkeys(check["id"] for report in reports for check in report["checks"])
    rows = [{"id": each, "cells": [column.get(each) for column in columns]} for each in ids]
    for row in rows:
        row["notable"] = any(cell and cell["outcome"] != "passed" for cell in row["cells"])
    plots = [
        _plot(f"{label_of(report)}: {check['id'].partition('::')[2]}", trace)
        for report in reports[-2:]
        for check in report["checks"]
        if (trace := check.get("evidence", {}).get("cache_trace"))
    ]
    environment = jinja2.Environment(autoescape=True, finalize=printable, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    helpers = {"label_of": label_of, "provenance": provenance, "summary_of": summary_of, "script_of": script_of}
    return template.render(
        reports=reports,
        verdict=verdict,
        status=status,
        reasons=reasons,
        changes=changes,
        detailed=detailed,
        rows=rows,
        plots=plots,
        token_columns=_token_columns,
        size=(_WIDTH, _HEIGHT, _MARGIN),
        **helpers,
    )


def check_html(*reports: Json) -> str:
    """One report, or a matrix of several."""
    last = reports[-1]
    verdict = check_headline(last) if len(reports) == 1 else f"{len(reports)} builds"
    detailed = [check for check in last["checks"] if raw_outcome(check) == "failed"]
    detailed.sort(key=lambda check: check["outcome"] == "known")
    status = max(report["exit_status"] for report in reports)
    return _page(list(reports), verdict, status, last["reasons"], [], detailed)


def diff_html(diff: Json) -> str:
    detailed = diff["regressed"] + diff["new_failures"]
    return _page(
        [diff["old"], diff["new"]], diff["verdict"], diff["exit_status"], diff["reasons"], sections(diff), detailed
    )
