"""Which files of a repository the user's checks use, as far as their text tells."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from pinproof.config.repository.checkout import Checkout


def reach_checks(changed: Collection[str], checks: Sequence[Path], checkout: Checkout, folder: Path) -> bool:
    """Whether one is a conftest.py of theirs, a module that they import at any depth, or a file that these name."""
    modules = [name for name in {*checkout.names, *changed} if name.endswith(".py")] if checks else []
    above = {each for path in checks for each in path.parents if each.is_relative_to(folder)}
    start = tuple(f"{checkout.name_of(path)}/" for path in (*checks, *(each / "conftest.py" for each in above)))
    fresh = {name for name in modules if f"{name}/".startswith(start)}
    used, texts = set[str](), list[str]()
    while fresh:
        used |= fresh
        texts += (latest := [checkout.text_of(name) for name in fresh])
        imports = re.findall(
            r"(?m)^\s*(?:from \S+ import \([^)]*|(?:from|import|pytest_plugins) .*)", "\n".join(latest)
        )
        words = set(re.findall(r"\w+", " ".join(imports)))
        fresh = {name for name in modules if _module_name(name) in words} - used
    named = set(re.findall(r"""(?<=["'/])[^"'/\n]+(?=["'/])""", "\n".join(texts)))
    return any(name in used or _is_named(PurePosixPath(name), named) for name in changed)


def _module_name(name: str) -> str:
    return PurePosixPath(name.removesuffix("/__init__.py")).stem


def _is_named(path: PurePosixPath, named: Collection[str]) -> bool:
    """A check may list a folder of data."""
    return path.name in named or (path.suffix != ".py" and path.parent.name in named)
