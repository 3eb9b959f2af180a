"""`pinproof grammar`: what is wrong with a GBNF file, by itself, against a schema, and on a build."""

import argparse
from collections.abc import Iterator

from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.files import parse_json, read_text, user_path
from pinproof.oracles.gbnf.analysis import RISKY_COUNT, parse_grammar, risky_repetitions, unbounded_whitespace
from pinproof.oracles.gbnf.derive import smallest
from pinproof.oracles.gbnf.syntax import Grammar
from pinproof.oracles.schemas import schema_judge
from pinproof.report.files import write_reports
from pinproof.report.results import header
from pinproof.report.text import printable

Finding = tuple[str, str]  # ok, warning, error or unverified; and the text


def run(values: argparse.Namespace) -> int:
    if values.trigger is not None and not values.llama:
        raise BadInput("--trigger is tried on a build: add --llama PIN")
    text = read_text(user_path(values.file))
    grammar = parse_grammar(text, values.file)
    findings = [("ok", f"{values.file} parses: {len(grammar.rules)} rules"), *_lint(grammar)]
    counterexample = None
    if values.schema:
        path = user_path(values.schema)
        fault = schema_judge(parse_json(read_text(path), values.schema), values.schema)
        if (counterexample := smallest(grammar, fault, seed=values.seed)) is None:
            findings.append(("ok", f"no derivable string was found that breaks {values.schema}"))
        else:
            shown = counterexample if counterexample.strip() and counterexample.isprintable() else repr(counterexample)
            findings.append(("error", f"it derives {shown}, which breaks {values.schema}: {fault(counterexample)}"))
    if values.llama:
        from pinproof.commands.grammar_trial import try_on_build

        findings += try_on_build(values, text, grammar)
    levels = {level for level, _ in findings}
    failed = "error" in levels or (values.strict and "warning" in levels)
    status = FAILED if failed else UNVERIFIED if "unverified" in levels else HOLDS
    print(printable("\n".join(f"{level}: {message}" for level, message in findings)))
    listed = [{"level": level, "message": message} for level, message in findings]
    report = header("grammar") | {"findings": listed, "counterexample": counterexample, "exit_status": status}
    write_reports(report, values)
    return status


def _lint(grammar: Grammar) -> Iterator[Finding]:
    for place in unbounded_whitespace(grammar):
        yield "warning", f"{place}: unbounded whitespace: a model can spend its whole token budget here"
    for place, count in risky_repetitions(grammar):
        risk = f"from {RISKY_COUNT} on, some builds refuse the grammar and others silently drop it"
        yield "warning", f"{place}: a repetition count of {count}: {risk}"
    if grammar.uses_tokens:
        yield "warning", "token rules such as <[42]> depend on a vocabulary, and are only approximated here"
