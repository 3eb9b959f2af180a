"""`pinproof merge`: shards into one report, and the reports of several builds into a matrix."""

import argparse

from pinproof.errors import FAILED, BadInput
from pinproof.files import user_path, write_json, write_text
from pinproof.report import html, terminal
from pinproof.report.files import publish
from pinproof.report.matrix import matrix_markdown
from pinproof.report.merge import merge_reports
from pinproof.report.results import header, load_report
from pinproof.report.text import printable


def run(values: argparse.Namespace) -> int:
    reports = merge_reports([load_report(user_path(path)) for path in values.reports])
    if len(reports) == 1:
        publish(terminal.check_text(reports[0]), reports[0], values)
        return int(reports[0]["exit_status"])
    if values.junit:
        raise BadInput("--junit takes one build's run, and these reports are of several")
    for report in reports:
        print(printable("\n  ".join([terminal.check_headline(report), *report["reasons"]])))
    statuses = [report["exit_status"] for report in reports]
    status = FAILED if FAILED in statuses else max(statuses)
    if values.json:
        write_json(user_path(values.json), header("matrix") | {"reports": reports, "exit_status": status})
    if values.markdown:
        write_text(user_path(values.markdown), matrix_markdown(reports))
    if values.html:
        write_text(user_path(values.html), html.check_html(*reports))
    return int(status)
