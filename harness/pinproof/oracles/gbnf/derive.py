"""Strings that a grammar allows, and the smallest one with an unwanted property."""

import random
from collections.abc import Callable
from itertools import zip_longest

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from pinproof.oracles.gbnf.analysis import plainest, shortest
from pinproof.oracles.gbnf.syntax import Characters, Choice, Grammar, Literal, Node, Reference, Repeat

_TRICKY = ' \t\n"\\/0129aAzZ-.,:_{}[]\x00\x1f\x7f\x85\xa0\xe9\u2028\u3000\U0001f600'
_MAX_DEPTH = 40
_MAX_DRAWS = 150
_MAX_VARIANTS = 3000
_MAX_VARIANT_LENGTH = 20_000


def _samples(node: Characters) -> list[str]:
    """All of a small class; the edges and the usual troublemakers of a large one."""
    if sum(high - low + 1 for low, high in node.ranges) <= 32:
        others = [chr(code) for low, high in node.ranges for code in range(low, high + 1)]
    else:
        others = [character for character in _TRICKY if character in node]
        others += [chr(edge) for span in node.ranges for edge in span]
    return list(dict.fromkeys([plainest(node), *others]))


def _options(node: Choice, short: dict[Node, str]) -> list[tuple[Node, ...]]:
    """Those that can end, shortest first, so that shrinking a draw shortens the string."""
    usable = [option for option in node.options if all(item in short for item in option)]
    return sorted(usable, key=lambda option: sum(len(short[item]) for item in option))


def derivations(grammar: Grammar) -> st.SearchStrategy[str]:
    """A Hypothesis strategy for strings of the grammar."""
    short = shortest(grammar)

    @st.composite
    def derive(draw: st.DrawFn) -> str:
        draws = 0

        def below(count: int) -> int:
            nonlocal draws
            draws += count > 1
            return draw(st.integers(0, count - 1)) if count > 1 else 0

        def expand(node: Node, depth: int) -> str:
            if isinstance(node, Literal) or depth > _MAX_DEPTH or draws > _MAX_DRAWS:
                return short[node]
            if isinstance(node, Characters):
                return (samples := _samples(node))[below(len(samples))]
            if isinstance(node, Reference):
                return expand(grammar.rules[node.name], depth)
            if isinstance(node, Repeat):
                room = min(3, (node.least + 3 if node.most is None else node.most) - node.least)
                count = node.least + below(room + 1) if node.item in short else 0
                varied = "".join(expand(node.item, depth + 1) for _ in range(min(count, 32)))
                return varied + short.get(node.item, "") * max(count - 32, 0)
            options = _options(node, short)
            return "".join(expand(item, depth + 1) for item in options[below(len(options))])

        return expand(grammar.rules["root"], 0)

    return derive()


def edge_cases(grammar: Grammar) -> list[str]:
    """One string for each path through the rules, as short as can be everywhere else. Shortest first."""
    short = shortest(grammar)
    known: dict[Node, list[str]] = {}

    def variants(node: Node, depth: int) -> list[str]:
        if node not in short:
            return []
        if node in known or depth > 3 * _MAX_DEPTH:
            return known.get(node, [short[node]])
        known[node] = found = [short[node]]  # what a recursive use of this node sees
        if isinstance(node, Characters):
            found = _samples(node)
        elif isinstance(node, Reference):
            found = variants(grammar.rules[node.name], depth + 1)
        elif isinstance(node, Repeat) and node.item in short and node.most != 0:
            rest, inner = short[node.item] * max(node.least - 1, 0), variants(node.item, depth + 1)
            counts = {node.least + 1, node.least + 2, node.most or node.least + 300}
            sizes = [count for count in counts if count <= (node.most or count)]
            unit = short[node.item]
            found = [*found, *(text + rest for text in inner if len(rest) < _MAX_VARIANT_LENGTH)]
            found += [unit * count for count in sizes if len(unit) * count < _MAX_VARIANT_LENGTH]
        elif isinstance(node, Choice):
            paths = []
            for option in _options(node, short):
                parts = [short[item] for item in option]
                for index, item in enumerate(option[:500] if sum(map(len, parts)) < _MAX_VARIANT_LENGTH else ()):
                    before, after = "".join(parts[:index]), "".join(parts[index + 1 :])
                    paths.append([before + text + after for text in variants(item, depth + 1)])
            # In turns, so that when the list is cut, one rich branch has not crowded out the others.
            found = [*found, *(text for turn in zip_longest(*paths) for text in turn if text is not None)]
        known[node] = sorted(list(dict.fromkeys(found))[:_MAX_VARIANTS], key=len)
        return known[node]

    return variants(grammar.rules["root"], 0)


def smallest(grammar: Grammar, is_bad: Callable[[str], object], examples: int = 200, seed: int = 0) -> str | None:
    """The shortest bad string among the edge cases and a shrunk random search. None is evidence, not proof."""
    found = [next((text for text in edge_cases(grammar) if is_bad(text)), None)]
    settings = hypothesis.settings(max_examples=max(examples, 1), database=None, deadline=None)
    try:
        if examples:
            strategy = derivations(grammar)
            found.append(
                hypothesis.find(
                    strategy, lambda text: bool(is_bad(text)), settings=settings, random=random.Random(seed)
                )
            )
    except NoSuchExample:
        pass
    return min((text for text in found if text is not None), key=len, default=None)
