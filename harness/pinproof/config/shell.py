"""Reads a script as a shell would, without running anything."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from pinproof.config.words import CREDENTIAL, UNSET, Piece, Value
from pinproof.errors import BadInput

_COMMANDS = ("command", "declaration_command", "variable_assignment", "variable_assignments", "unset_command")
_CONTROL = ("if_statement", "case_statement", "for_statement", "function_definition")
# Word processors and chat programs put these in place of plain quotes and dashes.
_TYPOGRAPHY = "\u2013\u2014\u2212\u2018\u201c"


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="surrogateescape")


@dataclass(frozen=True)
class Word:
    node: Node

    @property
    def typed(self) -> str:
        return _text(self.node)

    @property
    def is_conditional(self) -> bool:
        """Whether only running the script would tell if its command is reached."""
        node = self.node
        while node.parent:
            is_fallback = node.prev_sibling is not None and node.prev_sibling.type == "||"
            follows_a_test = node.parent.type == "list" and node.parent.children[0].type == "test_command"
            if is_fallback or follows_a_test or (node := node.parent).type in _CONTROL:
                return True
        return False

    def values(self, variables: Mapping[str, Value]) -> list[Value]:
        """A variable with no quotes around it may stand for several words, or for none."""
        value, bare = _expanded(self.node, variables), re.fullmatch(r"\$\w+|\$\{.*\}", self.typed, re.S)
        if bare and UNSET not in value.text:
            return value.split()
        if self.typed.startswith("~/"):
            first, *rest = (piece for piece in value.pieces if piece.text)
            return [Value((replace(first, text=os.path.expanduser(first.text)), *rest))]
        return [value]


def _expanded(node: Node, variables: Mapping[str, Value], quoted: bool = False) -> Value:
    text, parts = _text(node), node.children
    if node.type == "raw_string":
        return Value.of(text if quoted else text[1:-1])
    if node.type in ("simple_expansion", "expansion"):
        return _parameter(node, variables, quoted)
    if node.type in ("command_substitution", "process_substitution", "arithmetic_expansion"):
        return Value.unknown(re.sub(r"(?s)(?<=\w)\s.*(?=.$)", " ...", text))  # its arguments may hold a key
    if not parts:
        return Value.of("" if node.type == '"' else re.sub(r'\\([$`"\\])' if quoted else r"\\(.)", r"\1", text))
    return _joined(node, parts, 0, variables, quoted)


def _parameter(node: Node, variables: Mapping[str, Value], quoted: bool) -> Value:
    name, *default = node.children[1:] if node.type == "simple_expansion" else node.children[1:-1]
    value = variables.get(_text(name))
    if not default:
        return Value.unknown(_text(node)) if value is None else value
    if (operator := default[0].type) not in (":-", "-", ":=", "=", ":+", "+"):
        return Value.unknown(_text(node))
    is_set = value is not None and (bool(value.text) or not operator.startswith(":"))
    other = _joined(node, default[1:], default[0].end_byte - node.start_byte, variables, quoted)
    if operator.endswith("+"):
        return other if is_set else Value()
    # A default that may hold a key is never stored inside its expansion.
    is_delicate = "://" in other.text or any(map(CREDENTIAL.fullmatch, re.split(r"[\s=]", other.text)))
    if value is not None and is_set:
        is_plain = not is_delicate and [piece.variable for piece in value.pieces] == [_text(name)]
        return Value((replace(value.pieces[0], typed=_text(node)),)) if is_plain else value
    return Value((Piece(other.text, typed=_text(node)),)) if other.is_typed and not is_delicate else other


def _joined(node: Node, parts: list[Node], start: int, variables: Mapping[str, Value], quoted: bool) -> Value:
    """White space inside quotes can lie between two nodes, or at the start of one."""
    source, value = node.text or b"", Value()
    for part in parts:
        lead = len(typed := part.text or b"") - len(typed.lstrip()) if part.child_count or part.type == '"' else 0
        value += Value.of(source[start : part.start_byte - node.start_byte + lead].decode())
        value += _expanded(part, variables, quoted or node.type == "string")
        start = part.end_byte - node.start_byte
    return Value(tuple(piece for piece in value.pieces if piece.text or piece.typed))


def _words(node: Node) -> list[Word]:
    """Of one command. The parser takes the words after a redirection for more of its targets."""
    if node.type == "variable_assignment":
        return [Word(node)]
    parts = [each for each in node.children if each.type != "comment"]
    if node.parent and node.parent.type == "redirected_statement":
        parts += node.parent.children[1:]
    more = {each: each.children_by_field_name("destination")[1:] for each in parts if "redirect" in each.type}
    return [Word(word) for each in parts for word in more.get(each, [each])]


def _commands_in(node: Node) -> Iterator[Node]:
    if node.type in _COMMANDS:
        yield node
    elif "redirect" not in node.type or node.type == "redirected_statement":
        for child in node.children:
            yield from _commands_in(child)


def _parsed(text: str) -> Node:
    return Parser(Language(tree_sitter_bash.language())).parse(text.encode(errors="surrogateescape")).root_node


def _without_comments(text: str) -> str:
    """Before lines are joined: a backslash at the end of a comment must not pull the next flags into it."""

    def comments(node: Node) -> list[Node]:
        return [node] if node.type == "comment" else [each for child in node.children for each in comments(child)]

    text = re.sub(r"(?<=\s)\\[ \t]+#", " #", text)
    data = bytearray(text.encode(errors="surrogateescape"))
    for comment in reversed(comments(_parsed(text))):
        del data[comment.start_byte : comment.end_byte]
    return data.decode(errors="surrogateescape")


def commands(text: str, source: str) -> list[list[Word]]:
    """The simple commands of a script, without their redirections and comments."""
    text = _without_comments(re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")) + "\n")
    root = _parsed(text := re.sub(r"\\[ \t]*\n", " ", text) + "\n")
    if root.has_error:
        while faulty := [each for each in root.children if each.has_error]:
            root = faulty[0]
        # Only a flag is quoted, since any other word may be a key.
        flags = re.findall(rb"(?<!\S)--?[a-z][a-z_-]*(?=[\s=])", text.encode(errors="replace")[: root.end_byte])
        is_open = any(text.count(quote) % 2 for quote in "'\"")
        cause = "no closing quotation" if is_open else "a syntax error"
        place = f"near {flags[-1].decode()}" if flags else f"on line {root.start_point.row + 1}"
        raise BadInput(f"{source} cannot be read as a shell line: {cause} {place}")
    found: list[list[Word]] = []
    for words in map(_words, _commands_in(root)):
        if odd := next((word.typed for word in words if word.typed.startswith(tuple(_TYPOGRAPHY))), None):
            shown = odd.partition("=")[0] if odd[0] in _TYPOGRAPHY[:3] else f"{odd[0]}..."
            raise BadInput(f"{source} has a typographic dash or quote in {shown}; type a plain one")
        starts_a_line = found and words[0].node.start_point.row > found[-1][-1].node.end_point.row
        if starts_a_line and words[0].typed.startswith("-"):  # TOML and YAML drop the backslash before it
            found[-1] += words
        else:
            found.append(words)
    return found
