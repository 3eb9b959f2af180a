"""Whether text is JSON that a schema allows."""

import json
from collections.abc import Callable
from typing import Any

import jsonschema
import referencing
import referencing.exceptions

from pinproof.errors import BadInput


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def schema_judge(schema: Any, source: str = "the schema") -> Callable[[str], str | None]:
    """A function that gives the reason why a text breaks the schema, or None."""
    if not (isinstance(schema, bool) or (isinstance(schema, dict) and isinstance(schema.get("$schema", ""), str))):
        raise BadInput(f"{source}: a JSON Schema is an object, and its $schema is text")
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)  # type: ignore[arg-type]
    except jsonschema.SchemaError as error:
        raise BadInput(f"{source}: not a JSON Schema at {error.json_path}: {error.message}") from None
    validator = kind(schema, registry=referencing.Registry())  # an empty registry: a $ref never goes to the network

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
