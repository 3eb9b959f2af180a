"""Whether text is in a grammar, by lark's Earley parser, one character at a time.

llguidance also reads GBNF, but it turns rules into greedy lexemes, and so refuses text that llama.cpp allows.
"""

from functools import lru_cache

import lark

from pinproof.errors import Violation
from pinproof.oracles.gbnf.syntax import Characters, Choice, Grammar, Literal, Node, Reference


def _escape(code: int) -> str:
    # Lark evaluates escapes before the regular expression sees them, so ASCII needs a second layer.
    character = chr(code)
    if character.isalnum() and code < 0x80:
        return character
    return f"\\{code:03o}" if code < 0x80 else f"\\U{code:08x}"


@lru_cache(maxsize=32)
def _parser(grammar: Grammar) -> lark.Lark:
    names = {node: f"n{index}" for index, node in enumerate(grammar.nodes())}

    def symbol(node: Node) -> str:
        if isinstance(node, Reference):
            return names[grammar.rules[node.name]]
        if isinstance(node, Literal):
            return " ".join(f"/{_escape(ord(character))}/" for character in node.text)
        if isinstance(node, Characters):
            return f"/[{''.join(f'{_escape(low)}-{_escape(high)}' for low, high in node.ranges)}]/"
        return names[node]

    lines = [f"start: {names[grammar.rules['root']]}"]
    for node, name in names.items():
        if isinstance(node, Choice):
            options = dict.fromkeys(" ".join(filter(None, map(symbol, option))) for option in node.options)
            lines.append(f"{name}: {' | '.join(options)}")
        elif not isinstance(node, Literal | Characters | Reference):
            counts = f"~{node.least}..{node.most}" if node.most is not None else f"~{node.least} {name}x*"
            lines += [f"{name}x: {symbol(node.item)}", f"{name}: {name}x{counts}"]
    return lark.Lark("\n".join(lines), parser="earley", lexer="dynamic", ambiguity="forest")


def first_misfit(grammar: Grammar, text: str) -> int | None:
    """None for a whole string of the grammar; `len(text)` for the start of one; else where the text leaves it."""
    try:
        _parser(grammar).parse(text)
    except lark.UnexpectedCharacters as error:
        return int(error.pos_in_stream or 0)
    except lark.UnexpectedEOF:
        return len(text)
    return None


def assert_in_grammar(text: str, grammar: Grammar, *, finished: bool = True) -> None:
    """Unfinished text, cut by a token limit, need only be the start of a string of the grammar."""
    misfit = first_misfit(grammar, text)
    if misfit is not None and misfit < len(text):
        raise Violation(f"the grammar was not enforced: {text[:200]!r} leaves it at character {misfit}")
    if misfit is not None and finished:
        raise Violation(f"the grammar was not enforced: {text[:200]!r} ends before the grammar does")
