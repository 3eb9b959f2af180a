"""From what a check raised to its outcome."""

import re
import traceback
from dataclasses import dataclass

import pytest

from pinproof.errors import PinproofError, Unsupported
from pinproof.known import KnownFailure


@dataclass
class Verdict:
    raw: str  # passed, failed, unsupported or error, before known failures are applied
    outcome: str
    summary: str = ""
    known: KnownFailure | None = None


def _first_lines(error: BaseException) -> str:
    text = str(error).strip() or type(error).__name__
    if not isinstance(error, PinproofError):
        text = re.split(r"\n(?:assert | +\+ +where)", text)[0]  # pytest's own account repeats the message at length
    notes = [note[:600] for note in getattr(error, "__notes__", ()) if note.startswith("example: ")]
    return "\n".join([text[:2000], *notes[-1:]])


def judge(error: BaseException | None, listed: list[KnownFailure], strict: bool) -> Verdict:
    """With `strict`, a listed check that passes is an error: the list has gone stale."""
    if error is None:
        stale = next((known for known in listed if not known.intermittent), None)
        if stale and strict:
            return Verdict("passed", "error", f"it passes, but {stale.where} lists it as failing on this build")
        return Verdict("passed", "passed")
    if isinstance(error, Unsupported | pytest.skip.Exception):
        return Verdict("unsupported", "unsupported", str(error))
    if isinstance(error, AssertionError | pytest.fail.Exception):
        summary = _first_lines(error)
        known = next((known for known in listed if re.search(known.symptom, summary)), None)
        return Verdict("failed", "known" if known else "failed", summary, known)
    if isinstance(error, PinproofError):
        return Verdict("error", "error", _first_lines(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Verdict(
        "error", "error", f"{type(error).__name__}: {_first_lines(error)} (at {place.filename}:{place.lineno})"
    )
