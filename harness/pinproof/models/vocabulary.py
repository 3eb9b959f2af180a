"""The byte-level vocabulary that all probe models share, and the scripts that the scripted model follows."""

import re
from collections.abc import Iterable

BOS_TEXT, EOS_TEXT, CONTROL_TEXT = "<s>", "</s>", "<|im_start|>"
# `>` merges with a blank line, as in real vocabularies, so text tokenized in pieces differs from the whole.
MERGES = [("\n", "\n"), (">", "\n\n"), ("i", "n"), ("a", "n"), ("o", "n")]

_LEAD, _OP, _CLOSE = "I am done. ", '{"op', "}}"
_RETURN = '":"RETURN","args":{"result":'
_PLAN = [_OP, '":"PLAN","args":{"text":', '"look around"', _CLOSE, EOS_TEXT]

EMPTY_RESULTS = {
    "empty-string": '""',
    "blank-string": '" "',
    "escaped-newline": '"\\n"',
    "escaped-space": '"\\u0020"',
    "no-break-space": '"\u00a0"',
    "null": "null",
    "empty-list": "[]",
    "empty-object": "{}",
}
_RESULTS = {**EMPTY_RESULTS, "answer": '"ok"', "zero": "0.0", "false": "false"}
COUNT = [" one", " two", " three", " four", EOS_TEXT]

# What the scripted model wants to write when the prompt holds `want(name)`. A token that follows itself never ends.
SCRIPTS: dict[str, list[str]] = {
    **{name: [_LEAD, _OP, _RETURN, result, _CLOSE, EOS_TEXT] for name, result in _RESULTS.items()},
    "plan": ["First a plan. ", *_PLAN],
    "no-args": [_LEAD, _OP, '":"RETURN","args":{', _CLOSE, EOS_TEXT],
    "inner-whitespace": [_LEAD, _OP, _RETURN, "\n \n", "\n \n"],
    "trailing-whitespace": [_LEAD, _OP, _RETURN, '"ok"', _CLOSE, "\n\n\n", "\n\n\n"],
    "prose": ["Let me think about it.", EOS_TEXT],
    "endless-prose": ["and so on, ", "and so on, "],
    "braces": ["An empty set is", " {}", ", so: ", *_PLAN],
    "count": COUNT,
}
DEFAULT_SCRIPT = "plan"


def want(script: str) -> str:
    """The marker token that selects a script. Every probe model counts to four and stops after `want("count")`."""
    return f"<|want:{script}|>"


SCRIPT_TOKENS = list(dict.fromkeys(text for script in SCRIPTS.values() for text in script if text != EOS_TEXT))
CONTROL_TOKENS = [BOS_TEXT, EOS_TEXT, CONTROL_TEXT]
MARKERS = [want(name) for name in SCRIPTS]
_NAMED = [*(left + right for left, right in MERGES), *CONTROL_TOKENS, *MARKERS, *SCRIPT_TOKENS]
SIZE = 320
PIECES = [bytes([byte]) for byte in range(256)] + [text.encode() for text in _NAMED]
PIECES += [f"[unused{index}]".encode() for index in range(SIZE - len(PIECES))]
IDS = {piece: index for index, piece in enumerate(PIECES)}
# The random models write printable ASCII only, so that no server holds back half a UTF-8 character.
ALPHABET = list(range(0x20, 0x7F))

_MULTI_BYTE = [*CONTROL_TOKENS, *MARKERS, *(left + right for left, right in MERGES)]
_TOKEN = re.compile("|".join([*map(re.escape, _MULTI_BYTE), "."]).encode(), re.DOTALL)


def token_id(text: str) -> int:
    return IDS[text.encode()]


BOS, EOS = token_id(BOS_TEXT), token_id(EOS_TEXT)


def tokenize(text: str) -> list[int]:
    """As an engine does with special tokens parsed and none added."""
    return [IDS[piece] for piece in _TOKEN.findall(text.encode())]


def detokenize(tokens: Iterable[int]) -> str:
    hidden = set(map(token_id, CONTROL_TOKENS))
    return b"".join(PIECES[token] for token in tokens if token not in hidden).decode(errors="replace")
