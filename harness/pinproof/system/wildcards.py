"""Patterns in which `*` is the only wildcard, and finding the few of many that fit a check's id."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


def literal(text: str) -> str:
    return text.replace("*", r"\*")


def fits(pattern: str, text: str) -> bool:
    first, *middle = (part.replace(r"\*", "*") for part in re.split(r"(?<!\\)\*", pattern))
    if not middle:
        return text == first
    last, at = middle.pop(), len(first)
    for part in middle:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)


def id_matches(pattern: str, check_id: str) -> bool:
    """A pattern with no brackets covers every parameter."""
    return fits(pattern, check_id) or fits(pattern, check_id.partition("[")[0])


class ByCheck(Generic[T]):
    """Each pattern is filed under its rarest whole word, so a lookup tries only those that share a word with the id."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        listed = [(pattern, entry, set(re.findall(r"(?<![\w*])\w+(?![\w*])", pattern))) for pattern, entry in entries]
        counts = Counter(word for _, _, words in listed for word in words)
        self._filed = defaultdict[str, list[tuple[int, str, T]]](list)
        for index, (pattern, entry, words) in enumerate(listed):
            self._filed[min(words, key=counts.__getitem__, default="")].append((index, pattern, entry))

    def about(self, check_id: str) -> list[tuple[str, T]]:
        """The patterns that fit, with their entries, in the order in which they were given."""
        near = (each for word in {"", *re.findall(r"\w+", check_id)} for each in self._filed.get(word, ()))
        found = sorted((each for each in near if id_matches(each[1], check_id)), key=lambda each: each[0])
        return [(pattern, entry) for _, pattern, entry in found]
