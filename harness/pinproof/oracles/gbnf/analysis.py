"""What can be known of a grammar from its rules alone."""

import graphlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache

from pinproof.oracles.gbnf.syntax import (
    Characters,
    Choice,
    Grammar,
    GrammarError,
    Literal,
    Node,
    Reference,
    Repeat,
    parse_rules,
    walk,
)
from pinproof.system.files import suggestion

MAX_RULES = 20_000
MAX_SHORTEST = 1 << 20
RISKY_COUNT = 2000  # from here on, some builds refuse a grammar and others drop it
_WHITESPACE = " \t\r\n"


@lru_cache(maxsize=32)
def parse_grammar(text: str, source: str = "grammar") -> Grammar:
    """A grammar that llama.cpp would accept, or a GrammarError with line and column."""
    grammar = parse_rules(text, source)
    if len(grammar.rules) > MAX_RULES:
        raise GrammarError(f"{source}:1:1: over the limit of {MAX_RULES} rules")
    for node in grammar.nodes():
        if isinstance(node, Reference) and node.name not in grammar.rules:
            hint = suggestion(node.name, list(grammar.rules)[:200])[:200]
            raise GrammarError(f"{grammar.where(node.offset)}: the rule {node.name!r} is not defined; {hint}")
    if "root" not in grammar.rules:
        raise GrammarError(f"{source}:1:1: there is no rule named root")
    short = shortest(grammar)
    try:
        graphlib.TopologicalSorter(
            {name: set(_leftmost(rule, short)) for name, rule in grammar.rules.items()}
        ).prepare()
    except graphlib.CycleError as cycle:
        names = cycle.args[1][::-1]
        place = grammar.where(grammar.offsets[names[0]])
        raise GrammarError(f"{place}: left recursion: {' -> '.join(names[:12])}") from None
    if grammar.rules["root"] not in short:
        place = grammar.where(grammar.offsets["root"])
        raise GrammarError(f"{place}: root derives no string of up to {MAX_SHORTEST} characters")
    return grammar


def _leftmost(node: Node, short: dict[Node, str]) -> Iterator[str]:
    if isinstance(node, Reference):
        yield node.name
    elif isinstance(node, Repeat) and node.most != 0:
        yield from _leftmost(node.item, short)
    elif isinstance(node, Choice):
        for option in node.options:
            for item in option:
                yield from _leftmost(item, short)
                if short.get(item) != "":
                    break


def plainest(node: Characters) -> str:
    return next((character for character in "0a" if character in node), chr(node.ranges[0][0]))


def _least_strings(grammar: Grammar, leaf: Callable[[Literal | Characters], str | None]) -> dict[Node, str]:
    """For each node, its shortest string made of what `leaf` allows. Nodes that have none are left out."""
    best: dict[Node, str] = {}
    users = defaultdict(set)
    for name, rule in grammar.rules.items():
        for node in walk(rule):
            if isinstance(node, Reference):
                users[node.name].add(name)

    def least(node: Node) -> str | None:
        if isinstance(node, Reference):
            return best.get(grammar.rules[node.name])
        if isinstance(node, Repeat):
            fits = node.item in best and len(best[node.item]) * node.least <= MAX_SHORTEST
            return best[node.item] * node.least if fits else None if node.least else ""
        if isinstance(node, Choice):
            whole = [option for option in node.options if all(item in best for item in option)]
            small = [option for option in whole if sum(len(best[item]) for item in option) <= MAX_SHORTEST]
            return min(("".join(best[item] for item in option) for option in small), key=len, default=None)
        return leaf(node)

    queue = deque(reversed(grammar.rules))
    waiting = set(queue)
    while queue:
        waiting.remove(name := queue.popleft())
        before = best.get(grammar.rules[name])
        for node in walk(grammar.rules[name]):
            if (text := least(node)) is not None and (node not in best or len(text) < len(best[node])):
                best[node] = text
        if best.get(grammar.rules[name]) != before:
            queue.extend(sorted(users[name] - waiting))
            waiting |= users[name]
    return best


@lru_cache(maxsize=32)
def shortest(grammar: Grammar) -> dict[Node, str]:
    return _least_strings(grammar, lambda node: node.text if isinstance(node, Literal) else plainest(node))


def unbounded_whitespace(grammar: Grammar) -> list[str]:
    """Places where a model may write whitespace for ever. Free text, which may also hold spaces, does not count."""

    def blank(node: Literal | Characters) -> str | None:
        if isinstance(node, Literal):
            return None if node.text.strip(_WHITESPACE) else node.text
        spaces = [character for character in _WHITESPACE if character in node]
        return spaces[0] if spaces and not any(character in node for character in "a0A") else None

    blanks = _least_strings(grammar, blank)

    def can_be_blank(node: Node) -> bool:
        """Whether some string of the node is whitespace and not empty."""
        pending, seen = [node], set()
        while pending:
            if (node := pending.pop()) in seen or node not in blanks:
                continue
            if blanks[node]:
                return True
            seen.add(node)
            if isinstance(node, Reference):
                pending.append(grammar.rules[node.name])
            elif isinstance(node, Repeat) and node.most != 0:
                pending.append(node.item)
            elif isinstance(node, Choice):
                pending += [item for option in node.options if all(map(blanks.__contains__, option)) for item in option]
        return False

    def recurs_on_blanks(name: str, rule: Choice) -> bool:
        options = [option for node in walk(rule) if isinstance(node, Choice) for option in node.options]
        return any(
            all(item in blanks for item in option)
            and any(isinstance(inner, Reference) and inner.name == name for item in option for inner in walk(item))
            and blanks.get(rule) is not None
            and any(blanks[item] for item in option)
            for option in options
        )

    loops = [node for node in grammar.nodes() if isinstance(node, Repeat) and node.most is None]
    offsets = [node.offset for node in loops if can_be_blank(node.item)]
    offsets += [grammar.offsets[name] for name, rule in grammar.rules.items() if recurs_on_blanks(name, rule)]
    return [grammar.where(offset) for offset in sorted(offsets)]


def risky_repetitions(grammar: Grammar) -> list[tuple[str, int]]:
    """Places, with counts, that reach RISKY_COUNT. Counts inside a repeated group multiply, as they do upstream."""
    found, counts = [], dict[Node, int]()
    for node in grammar.nodes():
        if isinstance(node, Repeat):
            inner = counts[node.item]
            counts[node] = inner * max(node.most or node.least, 1)
            if counts[node] >= RISKY_COUNT > inner:
                found.append((grammar.where(node.offset), counts[node]))
        elif isinstance(node, Choice):
            counts[node] = max((counts[item] for option in node.options for item in option), default=1)
        else:
            counts[node] = 1
    return found
