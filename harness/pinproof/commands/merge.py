"""`pinproof merge`: shards into one report, and the reports of several builds into a matrix."""

import argparse

from pinproof.config.spec import ReportFiles
from pinproof.errors import BadInput
from pinproof.results.records import header
from pinproof.results.report import html, terminal
from pinproof.results.report.documents import to_json
from pinproof.results.report.files import publish
from pinproof.results.report.matrix import matrix_markdown
from pinproof.results.report.summary import verdict_line
from pinproof.results.shards import join
from pinproof.results.storage import read_report
from pinproof.results.verdict import decide, worst
from pinproof.system import outlet
from pinproof.system.files import user_path
from pinproof.system.outlet import publish_json, publish_text
from pinproof.system.text import printable


def run(values: argparse.Namespace) -> int:
    files = ReportFiles(values.json, values.junit, values.markdown, values.html)
    outlet.derived_from(map(user_path, values.reports))
    verdicts = [decide(report) for report in join([read_report(user_path(path)) for path in values.reports])]
    if len(verdicts) == 1:
        publish(terminal.verdict_text(verdicts[0], values.verbose), verdicts[0], files)
        return verdicts[0].status
    if files.junit:
        raise BadInput("--junit takes one build's run, and these reports are of several")
    try:
        if files.json:
            matrix = {"reports": list(map(to_json, verdicts)), "exit_status": worst(verdicts)}
            publish_json(user_path(files.json), header("matrix") | matrix)
        if files.markdown:
            publish_text(user_path(files.markdown), matrix_markdown(verdicts))
        if files.html:
            publish_text(user_path(files.html), html.matrix_html(verdicts))
    finally:
        print(printable("\n".join("\n  ".join([verdict_line(each), *each.reasons]) for each in verdicts)))
    return worst(verdicts)
