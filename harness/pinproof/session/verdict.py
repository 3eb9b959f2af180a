"""From what a check raised to its outcome."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pinproof import resources
from pinproof.errors import PinproofError, Unsupported
from pinproof.known import KnownFailure
from pinproof.verdicts.records import Outcome

_LONGEST, _LONGEST_OF_OURS = 2000, 20_000


@dataclass(frozen=True)
class Ruling:
    raw: Outcome  # before known failures are applied
    outcome: Outcome
    summary: str = ""
    known: KnownFailure | None = None


def _first_lines(error: BaseException) -> str:
    text = (str(error).strip() or type(error).__name__)[:_LONGEST_OF_OURS]
    if not isinstance(error, PinproofError):  # pytest's own account repeats the message at length
        text = re.split(r"\n(?:assert | +\+ +where)", text)[0][:_LONGEST]
    notes = [note[:600] for note in getattr(error, "__notes__", ()) if note.startswith("example: ")]
    return "\n".join([text, *notes[-1:]])


def _failure(error: BaseException) -> str | None:
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return _first_lines(error)
    # Where a shipped check stumbles while it reads a reply, the reply is at fault.
    places = traceback.extract_tb(error.__traceback__)
    ours = places and Path(places[-1].filename).resolve().is_relative_to(resources.SUITES)
    if ours and isinstance(error, LookupError | TypeError | AttributeError):
        return f"the reply has the wrong shape: {type(error).__name__}: {_first_lines(error)}"
    return None


def judge(error: BaseException | None, listed: Sequence[KnownFailure], strict: bool) -> Ruling:
    """With `strict`, a listed check that passes is an error: the list has gone stale."""
    if error is None:
        stale = next((known for known in listed if not known.intermittent), None)
        if stale and strict:
            return Ruling("passed", "error", f"it passes, but {stale.where} lists it as failing on this build")
        return Ruling("passed", "passed")
    if isinstance(error, Unsupported | pytest.skip.Exception):
        return Ruling("unsupported", "unsupported", str(error))
    if (summary := _failure(error)) is not None:
        known = next((known for known in listed if known.excuses(summary)), None)
        return Ruling("failed", "known" if known else "failed", summary, known)
    if isinstance(error, PinproofError):
        return Ruling("error", "error", _first_lines(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Ruling(
        "error", "error", f"{type(error).__name__}: {_first_lines(error)} (at {place.filename}:{place.lineno})"
    )
