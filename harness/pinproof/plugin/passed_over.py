"""Tests in a user's folder that pytest has not collected."""

import ast
import inspect
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from pinproof.errors import BadInput
from pinproof.system.resources import NOT_CHECKS

_COLLECTED = re.compile(r"test_.*|.*_test\.py")
Place = tuple[Path, str]


def _python_files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for parent, folders, names in os.walk(root):
        folders[:] = [
            each for each in folders if each not in NOT_CHECKS and not Path(parent, each, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py"))


def places_of(item: pytest.Item) -> set[Place]:
    """Where it was collected, and where it is defined: a test may be inherited."""
    classes = [each.name for each in item.listchain() if isinstance(each, pytest.Class)]
    places = {(item.path.resolve(), "::".join([*classes, getattr(item, "originalname", item.name)]))}
    if code := getattr(inspect.unwrap(getattr(item, "function", places_of)), "__code__", None):
        places.add((Path(code.co_filename).resolve(), code.co_qualname.replace(".", "::")))
    return places


def _tests_in(body: list[ast.stmt], within: str = "") -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _tests_in(node.body, f"{within}{node.name}::")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test_"):
            is_fixture = any("fixture" in ast.unparse(each) for each in node.decorator_list)
            yield from [] if is_fixture else [within + node.name]


def passed_over(roots: Sequence[Path], collected: Collection[Place]) -> tuple[list[str], list[str]]:
    """The files that a conftest.py has left out, and the tests that are not among those `collected`."""
    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    ignored, missed = list[str](), list[str]()
    for path in (each for root in roots for each in _python_files(root)):
        with suppress(SyntaxError, ValueError):  # pytest says so of a file that it loads
            tests, is_loaded = list(_tests_in(ast.parse(path.read_bytes()).body)), str(path) in loaded
            if is_loaded and _COLLECTED.fullmatch(path.name):
                if twice := next((name for name in tests if tests.count(name) > 1), None):
                    raise BadInput(f"{path} defines {twice} twice, and only the last would run; rename one")
                missed += [f"{path.name}::{name}" for name in tests if (path.resolve(), name) not in collected]
            elif tests and not is_loaded and _COLLECTED.fullmatch(path.name):
                ignored.append(path.name)
            elif tests and not is_loaded:
                raise BadInput(f"{path} holds checks that pytest does not look for; name it test_*.py")
    return ignored, missed
