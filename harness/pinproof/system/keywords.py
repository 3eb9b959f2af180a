"""The words of an expression for -k."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from _pytest.mark.expression import Expression


def idle_word(expression: str, checks: Sequence[Callable[..., bool]]) -> str:
    """A word that was meant to select something, and that no check has. One that only leaves out does no harm."""
    with suppress(SyntaxError):  # whoever applies it says so
        compiled = Expression.compile(expression)
        for word in dict.fromkeys(re.findall(r"[^\s()]+", expression)):
            if word not in ("and", "or", "not") and not any(has(word) for has in checks):
                for has in checks:
                    if compiled.evaluate(_as_if(has, word)) and not compiled.evaluate(has):
                        return str(word)
    return ""


def _as_if(has: Callable[..., bool], word: str) -> Callable[..., bool]:
    return lambda name, **_: name == word or has(name)
