"""A word of a launch line, which keeps what the user typed apart from the values that filled it in."""

import re
import shlex
from dataclasses import dataclass, replace

UNSET = "\0"  # marks the place of a value that cannot be known here
CREDENTIAL = re.compile(r"(?i)-hft|(--|.*[-_])(keys?|token|secret|pass(word|wd)?|auth|credentials?)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")


@dataclass(frozen=True)
class Piece:
    text: str
    variable: str = ""  # whose value this is, if that came from the environment or a file
    typed: str = ""  # the expansion that gave it, such as ${CTX:-512}
    part: int = 0  # which word of the variable's value this is, if it has several


@dataclass(frozen=True)
class Value:
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, text: str, variable: str = "") -> "Value":
        return cls((Piece(text, variable, f"${{{variable}}}" if variable else ""),))

    @classmethod
    def unknown(cls, typed: str) -> "Value":
        return cls((Piece(UNSET + typed, typed=typed),))

    def __add__(self, other: "Value") -> "Value":
        return Value(self.pieces + other.pieces)

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def is_typed(self) -> bool:
        """Whether all of it stands in the line."""
        return not any(piece.typed for piece in self.pieces)

    @property
    def written(self) -> str:
        """For a shell, with nothing filled in. The first word of a variable stands for all of them."""
        if (first := next(iter(self.pieces), None)) and first.part:
            return first.typed if first.part == 1 else ""
        if self.is_typed:
            return shlex.quote(self.text)
        parts = [piece.typed or re.sub(r'([$`"\\])', r"\\\1", piece.text) for piece in self.pieces]
        return '"' + re.sub(r"(?<!\\)\$\{(\w+)\}(?!\w)", r"$\1", "".join(parts)) + '"'

    def split(self) -> "list[Value]":
        """As a shell splits an expansion that has no quotes around it."""
        words = [Value()]
        for piece in self.pieces:
            if piece.typed and len(texts := piece.text.split()) > 1:
                words += [
                    *(Value((replace(piece, text=text, part=part),)) for part, text in enumerate(texts, 1)),
                    Value(),
                ]
                continue
            first, *rest = [piece.text.strip()] if piece.typed else re.split(r"\s+", piece.text)
            words[-1] += Value((replace(piece, text=first),) if first else ())
            words += [Value.of(text) if text else Value() for text in rest]
        return [word for word in words if word.pieces]

    def assignment(self) -> "tuple[str, Value] | None":
        """The two sides of NAME=value."""
        if not (found := _ASSIGNMENT.match(self.text)):
            return None
        is_typed_name = not self.pieces[0].typed
        return found[1], self.after(found.end()) if is_typed_name else Value.of(self.text[found.end() :], found[1])

    def after(self, skip: int) -> "Value":
        """Without its first characters."""
        pieces = []
        for piece in self.pieces:
            if len(piece.text) > skip or not skip:
                pieces.append(replace(piece, text=piece.text[skip:]))
            skip = max(skip - len(piece.text), 0)
        return Value(tuple(pieces))
