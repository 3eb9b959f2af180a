"""Whether text is in a grammar: Earley's algorithm, a character at a time, with no parse trees.

An item remembers what waits for it, not where it began. Equal waiting sets are shared, so an ambiguous repetition such
as `(word " "?)+` costs the same at each character. llguidance also reads GBNF, but it turns rules into greedy lexemes,
and so refuses text that llama.cpp allows.
"""

from typing import NamedTuple

from pinproof.errors import Violation
from pinproof.oracles.gbnf.analysis import shortest
from pinproof.oracles.gbnf.syntax import Characters, Choice, Grammar, Literal, Node, Reference, Repeat


class _Waiting:
    """The items that go on when a node that began at one place is complete."""

    def __init__(self, *items: "_Item") -> None:
        self.items = set(items)


class _Item(NamedTuple):
    node: Node
    option: int
    done: int  # items of the option, characters of the literal, or repetitions
    waiting: _Waiting

    def advanced(self) -> "_Item":
        endless = isinstance(self.node, Repeat) and self.node.most is None and self.done >= self.node.least
        return self if endless else self._replace(done=self.done + 1)


class _Recogniser:
    def __init__(self, grammar: Grammar) -> None:
        self._rules, self._short = grammar.rules, shortest(grammar)
        self._shared: dict[frozenset[_Item], _Waiting] = {}
        self._top = _Waiting()

    def misfit(self, text: str) -> int | None:
        items = self._starts(self._rules["root"], self._top)
        for position in range(len(text) + 1):
            reading, complete, begun = self._close(items)
            if position == len(text):
                break
            taken = [item.advanced() for item in reading if _takes(item, text[position])]
            if not (items := self._settled(taken, begun)):
                return position
        return None if complete else len(text)

    def _starts(self, node: Node, waiting: _Waiting) -> list[_Item]:
        options = range(len(node.options)) if isinstance(node, Choice) else [0]
        return [_Item(node, option, 0, waiting) for option in options]

    def _close(self, items: list[_Item]) -> tuple[list[_Item], bool, set[_Waiting]]:
        """The items that want a character, whether the root is complete, and the waiting sets made here."""
        seen: set[_Item] = set()
        begun: dict[Node, _Waiting] = {}
        fresh: set[_Waiting] = set()
        reading, complete = [], False
        while items:
            if (item := items.pop()) in seen:
                continue
            seen.add(item)
            wanted, may_end = self._state(item)
            if may_end:
                complete |= item.waiting is self._top
                # A node that matched nothing is stepped over below, where it is begun.
                items += () if item.waiting in fresh else (parent.advanced() for parent in item.waiting.items)
            if wanted is item.node and not isinstance(wanted, Choice):
                reading.append(item)
            elif wanted in self._short:
                if wanted not in begun:
                    fresh.add(begun.setdefault(wanted, _Waiting()))
                    items += self._starts(wanted, begun[wanted])
                begun[wanted].items.add(item)
                if not self._short[wanted] and isinstance(item.node, Choice):
                    items.append(item.advanced())
        return reading, complete, fresh

    def _state(self, item: _Item) -> tuple[Node | None, bool]:
        """What the item wants next, and whether it may end here. A leaf wants itself."""
        node, done = item.node, item.done
        wanted: Node | None
        if isinstance(node, Choice):
            wanted = node.options[item.option][done] if done < len(node.options[item.option]) else None
            may_end = wanted is None
        elif isinstance(node, Repeat):
            wanted = node.item if node.most is None or done < node.most else None
            may_end = done >= node.least or self._short.get(node.item) == ""
        else:
            may_end = done == (len(node.text) if isinstance(node, Literal) else 1)
            wanted = None if may_end else node
        return self._rules[wanted.name] if isinstance(wanted, Reference) else wanted, may_end

    def _settled(self, items: list[_Item], fresh: set[_Waiting]) -> list[_Item]:
        """With each new waiting set replaced by an equal earlier one. No left recursion means no circle among them."""
        same: dict[_Waiting, _Waiting] = {}
        pending = [item.waiting for item in items if item.waiting in fresh]
        while pending:
            inner = [each.waiting for each in pending[-1].items if each.waiting in fresh and each.waiting not in same]
            if inner and pending[-1] not in same:
                pending += inner
            elif (waiting := pending.pop()) not in same:
                key = frozenset(each._replace(waiting=same.get(each.waiting, each.waiting)) for each in waiting.items)
                same[waiting] = self._shared.setdefault(key, _Waiting(*key))
        return [item._replace(waiting=same.get(item.waiting, item.waiting)) for item in items]


def _takes(item: _Item, character: str) -> bool:
    if isinstance(item.node, Literal):
        return item.node.text[item.done] == character
    return isinstance(item.node, Characters) and character in item.node


def first_misfit(grammar: Grammar, text: str) -> int | None:
    """None for a whole string of the grammar; `len(text)` for the start of one; else where the text leaves it."""
    return _Recogniser(grammar).misfit(text)


def assert_in_grammar(text: str, grammar: Grammar, *, finished: bool = True) -> None:
    """Unfinished text, cut by a token limit, need only be the start of a string of the grammar."""
    misfit = first_misfit(grammar, text)
    if misfit is not None and misfit < len(text):
        raise Violation(
            f"the grammar was not enforced: {text[:200]!r} leaves it at character {misfit}", code="outside-grammar"
        )
    if misfit is not None and (finished or not text):
        raise Violation(
            f"the grammar was not enforced: {text[:200]!r} ends before the grammar does", code="outside-grammar"
        )
