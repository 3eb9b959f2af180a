"""What Hugging Face's `tokenizers` makes of a text, with the patterns of the models' own tokenizer.json files."""

import json
from functools import lru_cache

from tokenizers import Tokenizer

_SHORT_FORMS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _by_letters(digits: str) -> str:
    return rf"{_SHORT_FORMS}|{_LEAD}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


def _by_case(digits: str, ending: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


_PATTERNS = {
    "gpt-2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    **dict.fromkeys(("llama3", "glm4", "dbrx"), _by_letters(r"\p{N}{1,3}")),
    **dict.fromkeys(("qwen2", "grok-2"), _by_letters(r"\p{N}")),
    "qwen35": rf"{_SHORT_FORMS}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "gpt-4o": _by_case(r"\p{N}{1,3}", f"{_SHORT_FORMS}?"),
    "tekken": _by_case(r"\p{N}"),
}
_TAKE_WHOLE_WORDS = ("llama3", "tekken")


def reference_tokens(
    name: str, tokens: tuple[str, ...], merges: tuple[tuple[str, str], ...], text: str
) -> list[int] | None:
    """None where we have no reference."""
    if name not in _PATTERNS:
        return None
    return list(_tokenizer(name, tokens, merges).compile().encode(text).ids)


@lru_cache(maxsize=1)
def _tokenizer(name: str, tokens: tuple[str, ...], merges: tuple[tuple[str, str], ...]) -> Tokenizer:
    ids = {token: index for index, token in enumerate(tokens)}
    # The file's format is the same in every version of the library, which its classes are not.
    split = {"type": "Split", "pattern": {"Regex": _PATTERNS[name]}, "behavior": "Isolated", "invert": False}
    in_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    model = {"type": "BPE", "vocab": ids, "merges": merges, "ignore_merges": name in _TAKE_WHOLE_WORDS}
    steps = {"type": "Sequence", "pretokenizers": [split, in_bytes]}
    file = {"version": "1.0", "added_tokens": [], "model": model, "pre_tokenizer": steps, "decoder": in_bytes}
    return Tokenizer.from_str(json.dumps(file))
