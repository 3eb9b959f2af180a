"""Reads GBNF as llama.cpp does, and says where it is wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from pinproof.errors import BadInput

MAX_NESTING = 64
MAX_COUNT = 1_000_000
MAX_CODE_POINT = 0x10FFFF


@dataclass(frozen=True, eq=False)
class Literal:
    text: str


@dataclass(frozen=True, eq=False)
class Characters:
    ranges: tuple[tuple[int, int], ...]  # sorted, inclusive, with no surrogates

    def __contains__(self, character: str) -> bool:
        return any(low <= ord(character) <= high for low, high in self.ranges)


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    offset: int


@dataclass(frozen=True, eq=False)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    offset: int


@dataclass(frozen=True, eq=False)
class Choice:
    options: "tuple[tuple[Node, ...], ...]"


Node = Literal | Characters | Reference | Repeat | Choice


class GrammarError(BadInput):
    pass


@dataclass(eq=False)
class Grammar:
    text: str
    source: str
    rules: dict[str, Choice]
    offsets: dict[str, int]
    uses_tokens: bool = False  # `<[42]>` and `<think>` depend on a vocabulary, so they are only approximated

    def where(self, offset: int) -> str:
        line, column = self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)
        return f"{self.source}:{line}:{column}"

    def nodes(self) -> Iterator[Node]:
        for rule in self.rules.values():
            yield from walk(rule)


def children(node: Node) -> list[Node]:
    if isinstance(node, Choice):
        return [item for option in node.options for item in option]
    return [node.item] if isinstance(node, Repeat) else []


def walk(node: Node) -> Iterator[Node]:
    """A node and all inside it, children first. References are not followed."""
    for child in children(node):
        yield from walk(child)
    yield node


def characters(ranges: list[tuple[int, int]], negated: bool = False) -> Characters:
    def complement(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        gaps, start = [], 0
        for low, high in sorted(span for span in spans if span[0] <= span[1]):
            if low > start:
                gaps.append((start, low - 1))
            start = max(start, high + 1)
        return [*gaps, (start, MAX_CODE_POINT)] if start <= MAX_CODE_POINT else gaps

    barred = ranges if negated else complement(ranges)
    return Characters(tuple(complement([*barred, (0xD800, 0xDFFF)])))


_NAME = re.compile(r"[A-Za-z0-9-]+")
_SPACE = {False: re.compile(r"(?:[ \t]|#[^\r\n]*)*+"), True: re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")}
_COUNTS = re.compile(r"\{\s*([0-9]{1,20})\s*(?:(,)\s*([0-9]{1,20})?\s*)?\}")
_TOKEN = re.compile(r"(!?)<(\[[0-9]+\]|[^>\n]*)>")
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n", "\\": "\\", '"': '"', "[": "[", "]": "]", "-": "-"}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self.grammar, self.text, self.at = Grammar(text, source, {}, {}), text, 0

    def fail(self, cause: str, offset: int | None = None) -> NoReturn:
        raise GrammarError(f"{self.grammar.where(self.at if offset is None else offset)}: {cause}")

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def accept(self, word: str) -> bool:
        found = self.text.startswith(word, self.at)
        self.at += len(word) * found
        return found

    def unexpected(self, wanted: str) -> NoReturn:
        hints = {"_": "; a rule name has only letters, digits and -", "|": "; put | at the end of the line before"}
        self.fail(
            f"expected {wanted}, found {repr(self.peek()) if self.peek() else 'the end'}{hints.get(self.peek(), '')}"
        )

    def rules(self) -> Grammar:
        while self.take(_SPACE[True]) and self.peek():
            start = self.at
            name = self.take(_NAME) or self.unexpected("a rule name")
            self.take(_SPACE[False])
            if not self.accept("::="):
                self.unexpected("::=")
            self.take(_SPACE[True])
            self.grammar.rules[name.group()], self.grammar.offsets[name.group()] = self.choice(depth=0), start
            if self.peek() not in ("", "\n", "\r"):
                self.unexpected("the end of the line")
        return self.grammar

    def choice(self, depth: int) -> Choice:
        options = [self.sequence(depth)]
        while self.accept("|"):
            self.take(_SPACE[True])
            options.append(self.sequence(depth))
        return Choice(tuple(options))

    def sequence(self, depth: int) -> tuple[Node, ...]:
        items: list[Node] = []
        stacked = 0
        while True:
            start = self.at
            if counts := self.counts():
                stacked += 1
                if not items:
                    self.fail("there is nothing before this to repeat", start)
                if stacked > 2:
                    self.fail("too many repetitions of a repetition", start)
                items[-1] = Repeat(items[-1], *counts, start)
            elif item := self.item(depth):
                items.append(item)
                stacked = 0
            else:
                return tuple(items)
            self.take(_SPACE[depth > 0])

    def counts(self) -> tuple[int, int | None] | None:
        for sign, counts in (("*", (0, None)), ("+", (1, None)), ("?", (0, 1))):
            if self.accept(sign):
                return counts
        if self.peek() != "{":
            return None
        found = self.take(_COUNTS) or self.fail("expected {m}, {m,} or {m,n}")
        least = int(found[1])
        most = int(found[3]) if found[3] else None if found[2] else least
        if most is not None and most < least:
            self.fail(f"the most, {most}, is below the least, {least}", found.start())
        if (most or least) > MAX_COUNT:
            self.fail(f"the count is over the limit of {MAX_COUNT}", found.start())
        return least, most

    def item(self, depth: int) -> Node | None:
        start = self.at
        if self.accept('"'):
            text = []
            while not self.accept('"'):
                text.append(self.character(start, "string"))
            return Literal("".join(text))
        if self.accept("["):
            return self.character_class(start)
        if self.accept("."):
            return characters([], negated=True)
        if self.accept("("):
            if depth >= MAX_NESTING:
                self.fail(f"groups nest deeper than the limit of {MAX_NESTING}", start)
            self.take(_SPACE[True])
            group = self.choice(depth + 1)
            if not self.accept(")"):
                self.unexpected(")") if self.peek() not in ("", ":") else self.fail("this ( is never closed", start)
            return group
        if token := self.take(_TOKEN):
            self.grammar.uses_tokens = True
            return Repeat(characters([], negated=True), 1, None, start) if token[1] else Literal(token.group())
        name = self.take(_NAME)
        return Reference(name.group(), start) if name else None

    def character_class(self, start: int) -> Characters:
        negated, ranges = self.accept("^"), []
        while not self.accept("]"):
            low = high = ord(self.character(start, "character class"))
            if not self.text.startswith("-]", self.at) and self.accept("-"):
                high = ord(self.character(start, "character class"))
            ranges.append((low, high))
        if not (found := characters(ranges, negated)).ranges:
            self.fail("this character class matches nothing", start)
        return found

    def character(self, start: int, inside: str) -> str:
        if not self.peek():
            self.fail(f"this {inside} is never closed", start)
        if not self.accept("\\"):
            self.at += 1
            return self.text[self.at - 1]
        escape, kind = self.at - 1, self.peek()
        self.at += 1
        if kind in _ESCAPES:
            return _ESCAPES[kind]
        if kind not in _HEX_DIGITS:
            self.fail(f"unknown escape \\{kind}", escape)
        digits = self.take(re.compile(f"[0-9a-fA-F]{{{_HEX_DIGITS[kind]}}}"))
        if not digits or int(digits.group(), 16) > MAX_CODE_POINT:
            self.fail(f"\\{kind} needs {_HEX_DIGITS[kind]} hexadecimal digits that name a character", escape)
        return chr(int(digits.group(), 16))


def parse_rules(text: str, source: str) -> Grammar:
    """Syntax only; `analysis.parse_grammar` also checks that the rules fit together."""
    return _Parser(text, source).rules()
