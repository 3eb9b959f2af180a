"""`pinproof grammar`: what is wrong with a GBNF file or a schema, by itself, against a schema, and on a build."""

import argparse
from collections.abc import Iterator
from typing import Any

from pinproof.commands.grammar_trial import Finding, try_on_build, try_schemas
from pinproof.config.options import Options
from pinproof.config.resolve import resolve
from pinproof.config.spec import ReportFiles
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.oracles.gbnf.analysis import RISKY_COUNT, parse_grammar, risky_repetitions, unbounded_whitespace
from pinproof.oracles.gbnf.derive import smallest
from pinproof.oracles.gbnf.syntax import Grammar
from pinproof.oracles.schemas import schema_judge, unapplied_keys, unknown_formats, unwrapped
from pinproof.results.records import header
from pinproof.results.report.files import publish
from pinproof.system.files import parse_json, read_text, user_path
from pinproof.system.text import printable


def run(values: argparse.Namespace) -> int:
    options, text = Options.among(vars(values)), read_text(user_path(values.file))
    if values.trigger is not None and not options.llama:
        raise BadInput("--trigger is tried on a build: add --llama PIN")
    counterexample = None
    if text.lstrip().startswith(("{", "[")):  # no GBNF rule starts so
        if values.schema or values.trigger is not None:
            raise BadInput(f"{values.file} is JSON, and --schema and --trigger go with a GBNF file")
        schemas = _schemas(parse_json(text, values.file), values.file)
        findings = [*(each for name, schema in schemas.items() for each in _unchecked(schema, name))]
        findings += try_schemas(resolve(options), schemas)
    else:
        grammar = parse_grammar(text, values.file)
        findings = [("ok", f"{values.file} parses: {len(grammar.rules)} rules"), *_lint(grammar)]
        if values.schema:
            counterexample, found = _against_schema(grammar, values.schema, options.seed)
            findings += found
        if options.llama:
            findings += try_on_build(resolve(options), text, grammar, values.trigger)
    levels = {level for level, _ in findings}
    failed = "error" in levels or (values.strict and "warning" in levels)
    status = FAILED if failed else UNVERIFIED if "unverified" in levels else HOLDS
    listed = [{"level": level, "message": message} for level, message in findings]
    report = header("grammar") | {"findings": listed, "counterexample": counterexample, "exit_status": status}
    publish(
        printable("\n".join(f"{level}: {message}" for level, message in findings)), report, ReportFiles(options.json)
    )
    return status


def _schemas(document: Any, source: str) -> dict[str, Any]:
    """By name: the file's one schema, or each tool of a list."""
    tools = document.get("tools", document) if isinstance(document, dict) and "type" not in document else document
    if not isinstance(tools, list):
        return {source: unwrapped(tools, source)}
    if not tools:
        raise BadInput(f"{source} holds no schema")
    return {f"{source}[{index}]": unwrapped(tool, f"{source}[{index}]") for index, tool in enumerate(tools)}


def _unchecked(schema: Any, source: str) -> Iterator[Finding]:
    schema_judge(schema, source)  # a bad one is bad input, before any build is fetched
    for name in unknown_formats(schema):
        yield "unverified", f"{source}: the format {name!r} is not one that can be checked"
    for key in unapplied_keys(schema):
        yield "unverified", f"{source}: {key!r} is no keyword of JSON Schema, so it was not applied"


def _against_schema(grammar: Grammar, source: str, seed: int) -> tuple[str | None, list[Finding]]:
    schema = unwrapped(parse_json(read_text(user_path(source)), source), source)
    fault, findings = schema_judge(schema, source), list(_unchecked(schema, source))
    if (found := smallest(grammar, fault, seed=seed)) is None:
        return None, [*findings, ("ok", f"no derivable string was found that breaks {source}")]
    shown = found if found.strip() and found.isprintable() else repr(found)
    return found, [*findings, ("error", f"it derives {shown}, which breaks {source}: {fault(found)}")]


def _lint(grammar: Grammar) -> Iterator[Finding]:
    for place in unbounded_whitespace(grammar):
        yield "warning", f"{place}: unbounded whitespace: a model can spend its whole token budget here"
    for place, count in risky_repetitions(grammar):
        risk = f"from {RISKY_COUNT} on, some builds refuse the grammar and others silently drop it"
        yield "warning", f"{place}: a repetition count of {count}: {risk}"
    if grammar.uses_tokens:
        yield "warning", "token rules such as <[42]> depend on a vocabulary, and are only approximated here"
