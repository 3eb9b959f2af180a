"""Whether an LLMOS instruction is valid. Written from the ISA's table, apart from the client's own decoder."""

import json
from typing import Any

from pinproof.errors import Violation, coded

DEVICE_ERROR, SCHEMA_FAILURE = "CPU device error", "SCHEMA VALIDATION FAILED"
REQUIRED_ARGS = {
    "PLAN": None,
    "YIELD": None,
    "CALL": "name",
    "WRITE_MEM": "key",
    "READ_MEM": "key",
    "EVICT": "key",
    "SPAWN": "goal",
    "REQUEST": "capability",
    "RETURN": "result",
}


def instruction_fault(instruction: Any) -> str | None:
    if not isinstance(instruction, dict) or not isinstance(args := instruction.get("args"), dict):
        return "it is not an object with op and args"
    if not isinstance(op := instruction.get("op"), str) or op not in REQUIRED_ARGS:
        return f"{op!r} is not an op"
    if (required := REQUIRED_ARGS[op]) and required not in args:
        return "RETURN is empty" if op == "RETURN" else f"{op} has no {required}"
    result = args.get("result")
    if op == "RETURN" and (result is None or result in ([], {}) or (isinstance(result, str) and not result.strip())):
        return "RETURN is empty"
    return None


def text_fault(text: str) -> str | None:
    """Why the text, from its first brace on, is not exactly one valid instruction."""
    try:
        return instruction_fault(json.loads(text[max(text.find("{"), 0) :]))
    except (ValueError, RecursionError):
        return "it is not one JSON object"


def assert_valid_instruction(instruction: str | dict[str, Any]) -> None:
    if fault := text_fault(instruction) if isinstance(instruction, str) else instruction_fault(instruction):
        raise Violation(f"{fault}: {str(instruction)[:300]!r}", code=coded("bad-instruction", fault))


def assert_device_error(instruction: dict[str, Any]) -> None:
    if instruction["op"] != "RETURN" or instruction["args"].get("result") != DEVICE_ERROR:
        raise Violation(
            f"the step gave {instruction}, not the terminating RETURN {DEVICE_ERROR!r}", code="not-failed-closed"
        )
    if not str(instruction["args"].get("error") or "").strip():
        raise Violation(f"the terminating RETURN does not name its cause: {instruction}", code="cause-not-named")
