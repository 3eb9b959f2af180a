"""From what a check raised to its outcome, before anything that is known is applied."""

import ast
import linecache
import re
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pinproof.errors import Failure, Kind, PinproofError, Unsupported, Violation
from pinproof.results.records import Outcome
from pinproof.system import resources
from pinproof.system.outlet import cleared, cleared_of_environment

_LONGEST, _LONGEST_OF_OURS = 2000, 20_000
_LIBRARY = re.compile(r"/(_pytest|pluggy|hypothesis|numpy|unittest)/|/(contextlib|threading)\.py$|^<")


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    summary: str = ""
    failure: Failure | None = None


def _first_lines(error: BaseException) -> str:
    text = cleared_of_environment(str(error).strip() or type(error).__name__)[:_LONGEST_OF_OURS]
    if not isinstance(error, PinproofError):  # pytest's own account repeats the message at length
        text = re.split(r"\n(?:assert | +\+ +where)", text)[0][:_LONGEST]
    notes = [note[:600] for note in getattr(error, "__notes__", ()) if note.startswith("example: ")]
    return "\n".join([text, *notes[-1:]])


def _code_in_source(error: BaseException) -> str:
    """What failed, and the calls of the check's own helpers that led there. No `assert`'s message is in it."""
    places = traceback.extract_tb(error.__traceback__)
    # A library such as pytest or numpy raises on behalf of its caller.
    *callers, last = [each for each in places if not _LIBRARY.search(each.filename)] or places[-1:]
    theirs = (each for each in reversed(callers) if not each.filename.startswith(str(resources.PACKAGE)))
    return " in ".join(map(_statement_at, [last, *theirs]))


def _statement_at(place: traceback.FrameSummary) -> str:
    """An `assert` by its condition, and a `raise` by that of the `if` around it. A repeated text gets a number."""
    source, line = "".join(linecache.getlines(place.filename)), place.lineno or 0

    def text(node: ast.stmt) -> str:
        typed = ast.get_source_segment(source, node.test if isinstance(node, ast.Assert | ast.If) else node) or ""
        word = {ast.Assert: "assert ", ast.If: "if "}.get(type(node), "")
        return word + " ".join(re.sub(r"(?<=[(\[{])\s+|,?\s+(?=[)\]}])", "", typed).split())

    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    if not (around := [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]):
        return f"in {place.name}"
    node, tests = around[-1], [each for each in around if isinstance(each, ast.If)]
    if isinstance(node, ast.Raise) or text(node).startswith("pytest.fail("):
        if not tests:
            return f"in {place.name}"
        node = tests[-1]
    function = next((each for each in reversed(around) if isinstance(each, ast.FunctionDef)), node)
    earlier = (each for each in ast.walk(function) if isinstance(each, type(node)) and each.lineno < node.lineno)
    return text(node) + (f" #{count + 1}" if (count := [*map(text, earlier)].count(text(node))) else "")


def _failure(error: BaseException) -> Failure | None:
    if isinstance(error, Violation) and error.failure.code:
        return replace(error.failure, code=cleared(error.failure.code))
    if isinstance(error, AssertionError | pytest.fail.Exception):
        uncoded = error.failure if isinstance(error, Violation) else Failure(Kind.WRONG, "")
        return replace(uncoded, code=_code_in_source(error))
    return None


def ending_of(error: BaseException | None) -> Ending:
    if error is None:
        return Ending("passed")
    if isinstance(error, Unsupported | pytest.skip.Exception):
        return Ending("unsupported", cleared(str(error)))
    if failure := _failure(error):
        return Ending("failed", _first_lines(error), failure)
    if isinstance(error, PinproofError):
        return Ending("error", _first_lines(error))
    place, told = traceback.extract_tb(error.__traceback__)[-1], f"{type(error).__name__}: {_first_lines(error)}"
    # Where a shipped check stumbles while it reads a reply, the reply is at fault.
    is_shipped = Path(place.filename).resolve().is_relative_to(resources.SUITES)
    if is_shipped and isinstance(error, LookupError | TypeError | AttributeError):
        return Ending("failed", f"the reply has the wrong shape: {told}", Failure(Kind.WRONG, "wrong-shape"))
    return Ending("error", f"{told} (at {place.filename}:{place.lineno})")
