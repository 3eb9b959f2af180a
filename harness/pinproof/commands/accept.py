"""`pinproof accept`: writes findings of a run that has ended into the user's known-failures.toml."""

import argparse

from pinproof.commands.runs.acceptance import accept
from pinproof.config.known_failures import load_known_failures
from pinproof.config.options import Options
from pinproof.config.resolve import as_given
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.results.defects.expectations import Expectations
from pinproof.results.findings import Finding, findings_of
from pinproof.results.records import Json
from pinproof.results.report.documents import verdict_from
from pinproof.results.report.last_run import KNOWN_FILE, path_of_last_run
from pinproof.results.report.summary import verdict_line
from pinproof.results.storage import read_document
from pinproof.results.verdict import Standing, Verdict
from pinproof.system import outlet
from pinproof.system.files import suggestion, user_path
from pinproof.system.text import printable


def run(values: argparse.Namespace) -> int:
    if not (reason := " ".join((values.reason or "").split())) or reason == "...":
        raise BadInput("say with --reason why these findings do you no harm")
    options, document = Options.among(vars(values)), _document(values.report)
    path = as_given(options, {}, accepting=True).known_file
    if not (values.report or options.known_failures or options.pins):
        path = user_path(document[KNOWN_FILE])

    def verdict() -> Verdict:
        return verdict_from(document, Expectations(load_known_failures(path) if path.exists() else ()))

    before = verdict()
    named = {each.name: each for each in findings_of(before)}
    chosen = [_chosen(name, named) for name in dict.fromkeys(values.names)]
    accept(chosen, before, path, reason)
    after = verdict()
    left = [each.name for each in findings_of(after) if each.blocks]
    if stuck := [each.name for each in chosen if each.name in left]:
        raise CannotVerify(f"the new entries in {path.name} do not cover {stuck[0]}; please report this")
    lines = [f"Accepted {', '.join(each.name for each in chosen)} in {path.name}. Review that file, and commit it."]
    lines += [f"That run now reads: {verdict_line(after)}", *(f"  {reason}" for reason in after.reasons)]
    print(printable("\n".join([*lines, *([f"Still open: {', '.join(left)}"] if left else [])])))
    return HOLDS


def _document(report: str | None) -> Json:
    if not (report or path_of_last_run().exists()):
        raise BadInput(
            "the last check or diff in this folder left no finding, or there was none; "
            "for a run in CI, name its JSON report with --from"
        )
    outlet.derived_from([user_path(report)] if report else [])
    document = read_document(user_path(report) if report else path_of_last_run(), ("diff", "check", "bump"))
    return dict(document["diff"]) if document["kind"] == "bump" else document


def _chosen(name: str, named: dict[str, Finding]) -> Finding:
    if not (finding := named.get(name)):
        names = [each.name for each in named.values() if each.can_be_accepted]
        hint = suggestion(name, names) if names else "it has only failures that are known or accepted, if any"
        raise BadInput(f"that run has no open finding {name}; {hint}")
    if finding.standing is Standing.CHANGED:
        raise BadInput(f"{name} is a change that blocks nothing, so there is nothing to accept")
    if not finding.can_be_accepted:
        raise BadInput(f"{name} cannot be accepted, since nothing behind it could be verified: {finding.sentence}")
    return finding
