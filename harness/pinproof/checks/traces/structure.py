"""What must hold of a reply whatever was sampled."""

import json
import re
from typing import Any

from pinproof.checks.traces.drift import Drift
from pinproof.checks.traces.replies import CUT, Said
from pinproof.checks.traces.store import Json
from pinproof.errors import BadInput
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.recognise import first_misfit
from pinproof.oracles.schemas import JSON_GRAMMAR, schema_judge

_ENDINGS = (*CUT, "stop", "tool_calls", "eos", "word", "completed", "end_turn", "tool_use", "stop_sequence")


def schema_of(request: Json) -> Any:
    """What the request holds its answer to, if anything."""
    text = request.get("text")
    wanted = request.get("response_format") or (text.get("format") if isinstance(text, dict) else None) or {}
    if not isinstance(wanted, dict) or wanted.get("type") not in ("json_schema", "json_object"):
        return request.get("json_schema")
    inner = wanted.get("json_schema") or wanted
    return inner.get("schema") or {"type": "object"}


def _tools(request: Json) -> dict[str, Any]:
    described = [tool.get("function", tool) for tool in request.get("tools") or () if isinstance(tool, dict)]
    return {tool.get("name"): tool.get("parameters") or tool.get("input_schema") or {} for tool in described}


def _demanded(request: Json) -> str:
    """The tool that must be called, `required`, `none` or `auto`."""
    choice = request.get("tool_choice") or "auto"
    if not isinstance(choice, dict):
        return str(choice)
    return str(
        choice.get("function", choice).get("name")
        or {"any": "required"}.get(choice.get("type", ""), choice.get("type"))
    )


def _misfit(text: str, schema: Any, cut: bool) -> str | None:
    if cut:  # by the token limit, so it need only be the start of a JSON value
        return None if first_misfit(parse_grammar(JSON_GRAMMAR), text) in (None, len(text)) else "it is not JSON"
    try:
        return schema_judge(schema, formats=False)(text)
    except BadInput:  # the server took a schema that we cannot read
        return schema_judge(True)(text)


def structural_fault(request: Json, was: Said, now: Said) -> Drift | None:
    cut, tools, demanded = now.stop in CUT, _tools(request), _demanded(request)
    if now.error and not was.error:
        return Drift("the stream now ends in an error", now.error[:200])
    if was.error:
        return None
    if was.stop and now.stop not in _ENDINGS:
        return Drift("the reply has no sound finish reason", repr(now.stop))
    given = request.get("stop") or request.get("stop_sequences") or []
    stops = [word for word in (given if isinstance(given, list) else [given]) if isinstance(word, str) and word]
    if ignored := next((word for word in stops if word in now.text and word not in was.text), None):
        return Drift("a stop word is ignored", repr(ignored))
    if not (now.text or now.thought or now.tool_calls or (stops and not cut)) and (
        was.text or was.thought or was.tool_calls
    ):
        return Drift("the reply is empty")
    if was.text.strip() and now.thought and not (now.text.strip() or now.tool_calls or (cut and was.thought)):
        return Drift("the answer is now empty", "all that was written is in the thought")
    if not now.tool_calls and tools:
        spelled = re.search(rf"""["'=]({"|".join(re.escape(str(name)) for name in tools)})["'>]""", now.text)
        if (demanded not in ("auto", "none") and not cut) or (was.tool_calls and spelled and not cut):
            return Drift(
                "the tool call is now prose" if was.tool_calls else "a required tool call is missing",
                repr(now.text[:80]),
            )
    for name, arguments in now.tool_calls:
        if demanded == "none" or (not cut and (name not in tools or demanded not in ("auto", "required", name))):
            return Drift("a tool is called that may not be", name)
        if fault := _misfit(arguments or "{}", tools.get(name, {}), cut):
            return Drift(f"the arguments of {name} break its schema", f"{arguments[:80]!r}: {fault}")
    if now.stop in ("stop", "end_turn") if now.tool_calls else now.stop in ("tool_calls", "tool_use"):
        return Drift("the finish reason does not match the tool calls", f"{now.stop} with {len(now.tool_calls)} calls")
    if (schema := schema_of(request)) is not None and not now.tool_calls:
        if fault := _misfit(now.text, schema, cut or now.stop == "word"):
            return Drift("the answer breaks response_format", f"{now.text[:80]!r}: {fault}")
    elif isinstance(grammar := request.get("grammar"), str) and grammar and not request.get("grammar_lazy"):
        return _outside_grammar(grammar, now)
    return None


def _outside_grammar(text: str, now: Said) -> Drift | None:
    try:
        grammar = parse_grammar(text)
    except BadInput:
        return None
    written = now.text.rstrip("\ufffd")
    if grammar.uses_tokens or first_misfit(grammar, written) in (None, len(written)):
        return None
    return Drift("the answer leaves the request's grammar", json.dumps(now.text[:80]))
