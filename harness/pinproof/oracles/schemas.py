"""Whether text is JSON that a schema allows."""

import difflib
import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import regress

from pinproof.errors import BadInput

JSON_GRAMMAR = r"""
root ::= ws value ws
value ::= string | number | "true" | "false" | "null" | object | array
object ::= "{" ws (pair ("," ws pair)*)? "}"
array ::= "[" ws (value ws ("," ws value ws)*)? "]"
pair ::= string ws ":" ws value ws
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
ws ::= [ \t\r\n]*
"""
# Where APIs keep a schema: in a response_format, or in a tool of OpenAI, Anthropic or MCP.
_HOLDERS = (
    "json_schema",
    "function",
    "response_format",
    "format",
    "schema",
    "parameters",
    "input_schema",
    "inputSchema",
)
_ENVELOPE_TYPES = (None, "function", "json_schema", "json_object", "custom")
_KEYWORDS = {*jsonschema.Draft202012Validator.VALIDATORS, *jsonschema.Draft4Validator.VALIDATORS}
_NOT_RULES = ("definitions", "then", "else", "default", "example", "discriminator", "minContains", "maxContains")


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def unwrapped(document: Any, source: str = "the schema") -> Any:
    """The schema itself. As a schema, its envelope would allow everything."""
    if isinstance(document, list) and len(document) == 1:
        return unwrapped(document[0], source)
    if not isinstance(document, dict):
        return document
    inner = next((document[key] for key in _HOLDERS if isinstance(document.get(key), dict)), None)
    if (
        inner is not None
        and document.get("type") in _ENVELOPE_TYPES
        and not document.keys() & _KEYWORDS - {"type", "format"}
    ):
        return unwrapped(inner, source)
    if document.keys() - {"$schema", "title", "description"} and not document.keys() & _KEYWORDS:
        raise BadInput(
            f"{source}: none of {', '.join(document)} is a keyword of JSON Schema, so it would allow anything"
        )
    return document


@lru_cache(maxsize=256)
def _expression(pattern: str) -> regress.Regex:
    """A schema's patterns are ECMAScript's. Without the flag, escapes such as \\- are allowed too."""
    try:
        return regress.Regex(pattern, "u")
    except regress.RegressError:
        return regress.Regex(pattern)


def _matches(pattern: str, text: str) -> bool:
    return _expression(pattern).find(text.encode(errors="replace").decode()) is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, patterns: Any, instance: Any, schema: Any
) -> Iterator[jsonschema.ValidationError]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        for pattern in (each for each in patterns if _matches(each, key)):
            yield from validator.descend(value, patterns[pattern], path=key)


def _additional_properties(
    validator: Any, rule: Any, instance: Any, schema: Any
) -> Iterator[jsonschema.ValidationError]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        if key in schema.get("properties", ()) or any(
            _matches(each, key) for each in schema.get("patternProperties", ())
        ):
            continue
        if rule is False:
            yield jsonschema.ValidationError(f"Additional properties are not allowed ({key!r} was unexpected)")
        else:
            yield from validator.descend(value, rule, path=key)


def _format_checker(*names: str) -> jsonschema.FormatChecker:
    checker = jsonschema.FormatChecker(names or None)
    checker.checks("regex", raises=regress.RegressError)(
        lambda text: not isinstance(text, str) or bool(_expression(text))
    )
    return checker


def unknown_formats(schema: Any) -> list[str]:
    """The values of `format` that cannot be checked."""
    items = list(schema.values()) if isinstance(schema, dict) else schema if isinstance(schema, list) else []
    own = schema.get("format") if isinstance(schema, dict) else None
    unknown = [own] if isinstance(own, str) and own not in jsonschema.FormatChecker.checkers else []
    return list(dict.fromkeys([*unknown, *(name for item in items for name in unknown_formats(item))]))


def unapplied_keys(schema: Any) -> list[str]:
    """Keys that look meant for a validator, and that none reads: a misspelt keyword, or a misplaced schema."""
    if not isinstance(schema, dict):
        return []
    found = [
        key
        for key, value in schema.items()
        if key not in (*_KEYWORDS, *_NOT_RULES)
        and not key.startswith(("$", "x-"))
        and (isinstance(value, dict) or difflib.get_close_matches(key, _KEYWORDS, cutoff=0.8))
    ]
    named = [
        each
        for key in ("properties", "$defs", "definitions")
        if isinstance(schema.get(key), dict)
        for each in schema[key].values()
    ]
    listed = [each for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list) for each in schema[key]]
    return found + [key for inner in (*named, *listed, schema.get("items")) for key in unapplied_keys(inner)]


def schema_judge(schema: Any, source: str = "the schema", *, formats: bool = True) -> Callable[[str], str | None]:
    """A function that gives the reason why a text breaks the schema, or None."""
    schema = unwrapped(schema, source)
    if not (isinstance(schema, bool) or (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str))):
        raise BadInput(f"{source}: a JSON Schema is an object, and its $schema is text")
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema, format_checker=_format_checker("regex"))  # type: ignore[arg-type,call-arg]
    except jsonschema.SchemaError as error:
        raise BadInput(f"{source}: not a JSON Schema at {error.json_path}: {error.message}") from None
    own = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if isinstance(schema, dict):  # a $ref to the root would bring the plain validator back
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry: a $ref never goes to the network.
    validator = jsonschema.validators.extend(kind, own)(  # type: ignore[no-untyped-call]
        schema, registry=referencing.Registry(), format_checker=_format_checker() if formats else None
    )

    def fault(text: str) -> str | None:
        try:
            value = json.loads(text, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            return f"it is not JSON ({error})"
        try:
            worst = jsonschema.exceptions.best_match(validator.iter_errors(value))
        except (referencing.exceptions.Unresolvable, RecursionError) as error:
            raise BadInput(f"{source}: a $ref cannot be resolved within the file: {error}") from None
        return f"{worst.json_path}: {worst.message}" if worst else None

    return fault
