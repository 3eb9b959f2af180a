"""Failures that do not end a test function: in a subtest or a thread, through a plugin, or as its return value."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from importlib.metadata import entry_points
from inspect import iscoroutinefunction
from typing import Any

import numpy as np
import pytest

from pinproof.errors import Unsupported, Violation, coded

_HELD = pytest.StashKey[list[BaseException]]()


def load_imported_plugins(config: pytest.Config) -> None:
    """A soft assertion, such as pytest-check's, fails nothing without its plugin."""
    for entry in entry_points(group="pytest11"):
        package, plugins = entry.module.partition(".")[0], config.pluginmanager
        is_imported = package.startswith("pytest_") and package != "pytest_benchmark" and package in sys.modules
        if is_imported and not plugins.is_registered(plugin := entry.load()):
            plugins.register(plugin)


@contextmanager
def raised_at_the_end(item: pytest.Item, is_users: bool) -> Iterator[None]:
    """Around the call of a check. A failure outweighs a skip, whichever came first."""
    item.stash[_HELD] = held = list[BaseException]()
    with ExitStack() as undo, pytest.MonkeyPatch.context() as patch:
        undo.callback(item.stash.__delitem__, _HELD)
        if is_users and isinstance(item, pytest.Function):
            patch.setattr(threading, "excepthook", lambda ended: held.append(ended.exc_value))
            patch.setattr(item, "obj", _failing_on_false(item.obj))
        try:
            yield
        except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
            held.append(error)
    if errors := [each for each in held if not isinstance(each, SystemExit)]:
        raise min(errors, key=lambda each: isinstance(each, Unsupported | pytest.skip.Exception))


def holds_subtest(item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
    """Whether the call is only a part of a check that is still running."""
    if (held := item.stash.get(_HELD, None)) is not None and call.excinfo:
        held.append(call.excinfo.value)
    return held is not None


def failure_by_a_plugin(report: pytest.TestReport) -> Violation | None:
    """For a call that raised nothing. An expected failure that passes is none, since markers do not count."""
    if not report.failed or report.longreprtext.startswith("[XPASS"):
        return None
    told = report.longreprtext.strip() or "a plugin failed the check"
    return Violation(told, code=coded("failed-by-plugin", told.partition("\n")[0]))


def _failing_on_false(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def called(*arguments: Any, **fixtures: Any) -> Any:
        result = function(*arguments, **fixtures)
        first = result[0] if isinstance(result, tuple) and result else result  # as in `return ok, reason`
        if isinstance(first, bool | np.bool_) and not first:
            raise Violation("the check returned False; use `assert` to see why", code="returned-false")
        return result

    return function if iscoroutinefunction(function) else called
