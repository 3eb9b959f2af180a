"""The instruction set, and decoding a model's reply."""

import json
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Op(StrEnum):
    PLAN = "PLAN"
    CALL = "CALL"
    WRITE_MEM = "WRITE_MEM"
    READ_MEM = "READ_MEM"
    EVICT = "EVICT"
    SPAWN = "SPAWN"
    REQUEST = "REQUEST"
    YIELD = "YIELD"
    RETURN = "RETURN"


_NAME_ARGUMENT = {
    Op.CALL: "name",
    Op.WRITE_MEM: "key",
    Op.READ_MEM: "key",
    Op.EVICT: "key",
    Op.SPAWN: "goal",
    Op.REQUEST: "capability",
}
_BLANK = re.compile("[\\s\u200b-\u200f\u2060\ufeff]*")
_OBJECT_START = re.compile(r'\{\s*"')


@dataclass
class Instruction:
    op: Op
    args: dict[str, Any] = field(default_factory=dict)


class Undecodable(ValueError):
    """The reply holds no valid instruction. The message is fit to show to the model."""


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _last_object_with_op(text: str) -> dict[str, Any] | None:
    """Reads left to right, so that a tag or an object inside an instruction's strings is left alone."""
    decoder, found, position = json.JSONDecoder(parse_constant=_refuse_constant), None, 0
    marks = re.compile(rf"<think>|</think>|{_OBJECT_START.pattern}")
    while mark := marks.search(text, position):
        position = mark.end()
        if mark.group() == "<think>":
            if (position := text.find("</think>", position) + len("</think>")) < len("</think>"):
                break
        elif mark.group() == "</think>":  # the template opened the block
            found = None
        else:
            try:
                value, end = decoder.raw_decode(text, mark.start())
            except (ValueError, RecursionError):
                if re.compile(r'op"').match(text, position):  # cut off: neither its parts nor an earlier draft count
                    found, position = None, _end_of_broken(text, mark.start())
                continue
            if "op" in value:
                found, position = value, end
    return found


def _end_of_broken(text: str, start: int) -> int:
    try:
        json.loads(text[start:])
    except json.JSONDecodeError as error:
        return len(text) if error.msg.startswith("Unterminated") else start + max(error.pos, 1)
    except (ValueError, RecursionError):
        pass
    return len(text)


def _is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and bool(_BLANK.fullmatch(value)))


def decode(text: str) -> Instruction:
    """The last instruction outside <think> blocks. It is validated here because a server may drop the grammar."""
    found = _last_object_with_op(text)
    if found is None:
        raise Undecodable('there is no complete JSON object with an "op"')
    if found["op"] not in list(Op):
        raise Undecodable(f"{found['op']!r} is not an op")
    op, args = Op(found["op"]), found.get("args", {})
    if not isinstance(args, dict):
        raise Undecodable('"args" must be an object')
    if op is Op.RETURN and _is_empty(args.get("result")):
        raise Undecodable('RETURN needs a "result" that is not empty')
    if (name := _NAME_ARGUMENT.get(op)) and (not isinstance(args.get(name), str) or _is_empty(args[name])):
        raise Undecodable(f'{op} needs a "{name}"')
    return Instruction(op, args)
