"""`pinproof merge`: shards into one report, and the reports of several builds into a matrix."""

import argparse

from pinproof.errors import BadInput
from pinproof.files import user_path, write_json, write_text
from pinproof.report import html, terminal
from pinproof.report.documents import to_json
from pinproof.report.files import publish
from pinproof.report.matrix import matrix_markdown
from pinproof.report.sections import verdict_line
from pinproof.report.text import printable
from pinproof.spec import ReportFiles
from pinproof.verdicts.records import header
from pinproof.verdicts.shards import join
from pinproof.verdicts.storage import read_report
from pinproof.verdicts.verdict import decide, worst


def run(values: argparse.Namespace) -> int:
    files = ReportFiles(values.json, values.junit, values.markdown, values.html)
    verdicts = [decide(report) for report in join([read_report(user_path(path)) for path in values.reports])]
    if len(verdicts) == 1:
        publish(terminal.check_text(verdicts[0]), verdicts[0], files)
        return verdicts[0].status
    if files.junit:
        raise BadInput("--junit takes one build's run, and these reports are of several")
    try:
        if files.json:
            matrix = {"reports": list(map(to_json, verdicts)), "exit_status": worst(verdicts)}
            write_json(user_path(files.json), header("matrix") | matrix)
        if files.markdown:
            write_text(user_path(files.markdown), matrix_markdown(verdicts))
        if files.html:
            write_text(user_path(files.html), html.check_html(*verdicts))
    finally:
        print(printable("\n".join("\n  ".join([verdict_line(each), *each.reasons]) for each in verdicts)))
    return worst(verdicts)
