"""Reads a command as a shell would, without running anything."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pinproof.errors import BadInput

UNSET = "\0"  # marks the place of a value that cannot be known here
_PART = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\$\{[^}]*\}|\$\([^)]*\)|`[^`]*`|[^\s'"\\;&|<>]"""
_TOKEN = re.compile(
    rf"[^\S\n]+|#.*?(?=\n|$)|(?P<redirect>(?:\d*|&)(?:>>?|<)&?)|(?P<end>[;&|\n]+)|(?P<word>(?:{_PART})+)", re.S
)
_VARIABLE = re.compile(r"\\([$`\"\\])|\$\{(\w+)(?::?[-=]([^}]*))?\}|\$([A-Za-z_]\w*)|\$\([^)]*\)|`[^`]*`|\$\{[^}]*\}")
# Word processors and chat programs put these in place of plain quotes and dashes.
_TYPOGRAPHY = re.compile("(?:^|\\s)[\u2013\u2014\u2212\u2018\u201c]\\S*")


@dataclass(frozen=True)
class Word:
    typed: str

    def value(self, variables: Mapping[str, str]) -> str:
        def substitute(found: re.Match[str]) -> str:
            if found[1]:
                return found[1]
            given = variables.get(found[2] or found[4] or "") or found[3]
            return f"{UNSET}{found.group()}" if given is None else given

        def unquote(found: re.Match[str]) -> str:
            part = found.group()
            if part[0] in "'\\":
                return part[1:-1] if part[0] == "'" else part[1]
            return _VARIABLE.sub(substitute, part[1:-1] if part[0] == '"' else part)

        text = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\]+""", unquote, self.typed, flags=re.S)
        return os.path.expanduser(text) if self.typed.startswith("~/") else text


def commands(text: str, source: str) -> Iterator[list[Word]]:
    """The simple commands of a script, without their redirections and comments."""
    text = re.sub(r"\\[ \t]*(\n|$)", " ", re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")))
    text = re.sub(r"\n\s*(?=-)", " ", text)  # a flag on a line of its own: TOML and YAML drop the backslash
    words: list[Word] = []
    position, redirected = 0, False
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise BadInput(f"{source} cannot be read as a shell line: no closing quotation for {text[position:][:30]}")
        position = token.end()
        if token["word"] and _TYPOGRAPHY.match(token["word"]):
            raise BadInput(f"{source} has a typographic dash or quote in {token['word']}; type a plain one")
        if token["word"] and not redirected:
            words.append(Word(token["word"]))
        elif token["end"] and words:
            yield words
            words = []
        if token.lastgroup:
            redirected = bool(token["redirect"])
    if words:
        yield words
