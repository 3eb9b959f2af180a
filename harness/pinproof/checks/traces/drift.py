"""How a reply differs in meaning from an earlier one, in the words of what a user would notice."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pinproof.checks.traces.replies import CUT, Said
from pinproof.checks.traces.ties import margin_at_parting
from pinproof.oracles.documents import differences
from pinproof.oracles.prediction import common_prefix


@dataclass(frozen=True)
class Drift:
    what: str  # goes into the failure's code, which users' acceptances hold
    detail: str = ""
    essence: object = None  # with `what`, tells it from another drift of the same exchange

    def __str__(self) -> str:
        return f"{self.what}: {self.detail}" if self.detail else self.what


@dataclass(frozen=True)
class Tie:
    change: str
    margin: float


@dataclass
class Comparer:
    """Compares the greedy replies to one request."""

    tolerance: Callable[[], float]
    ask_again: Callable[[], Said | None]  # with logprobs
    answers_in_json: bool = False
    ties: list[Tie] = field(default_factory=list)
    harmless: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ask_again = cache(self.ask_again)

    def drift(self, was: Said, now: Said) -> Drift | None:
        if found := change_of_kind(was, now):
            return found
        same_json = self.answers_in_json and not next(differences(parsed(now.text), parsed(was.text)), None)
        for part, before, after in _texts(was, replace(now, text=was.text) if same_json else now):
            if before != after:
                return self._parting(part, before, after, now)
        if (was.thought, was.text, was.tool_calls) != (now.thought, now.text, now.tool_calls):
            self.harmless.append("only white space has changed, in JSON or around a thought")
        if was.stop and now.stop != was.stop:
            return Drift(f"the reply now ends with {now.stop}, not {was.stop}")
        return None

    def _parting(self, part: str, before: str, after: str, now: Said) -> Drift | None:
        at = common_prefix(before, after)
        change = f"at character {at} it goes on {after[at:][:40]!r}, not {before[at:][:40]!r}"
        again = self.ask_again()
        margin = margin_at_parting(again.steps, before, after) if again else None
        if margin is None or margin >= self.tolerance():
            lead = (
                "which is no near-tie"
                if margin is None
                else f"with a lead of {margin:.3f} nats (a tie is under {self.tolerance():g})"
            )
            return Drift(f"{part} has changed", f"{change}, {lead}", (at, after[at:][:8]))
        # What follows a tie cannot be held to the recording, but it can to the build's own second answer.
        for name, second, first in _texts(again, now) if again else ():
            if first != second:
                rounding = margin_at_parting(again.steps, second, first) if again else None
                if rounding is None or rounding >= self.tolerance():
                    return Drift(
                        f"{name} is not what the build gives when asked again", f"{first[:60]!r}, then {second[:60]!r}"
                    )
                break
        self.ties.append(Tie(change, margin))
        return None


def change_of_kind(was: Said, now: Said) -> Drift | None:
    """What no rounding explains."""
    if bool(now.error) != bool(was.error):
        return Drift(
            "the stream now ends in an error" if now.error else "the stream no longer ends in an error", now.error[:200]
        )
    if was.tool_calls and not now.tool_calls:
        return (
            Drift("the tool call is now prose", repr(now.text[:80]))
            if now.text.strip()
            else Drift("the tool call is gone")
        )
    if now.tool_calls and not was.tool_calls:
        return Drift("the answer is now a tool call", now.tool_calls[0][0])
    if [name for name, _ in was.tool_calls] != (names := [name for name, _ in now.tool_calls]):
        return Drift(
            "other tools are called", f"{', '.join(names)}, not {', '.join(name for name, _ in was.tool_calls)}", names
        )
    if (
        was.text.strip()
        and not now.text.strip()
        and not now.tool_calls
        and (now.thought.strip() or not now.stop or now.stop in CUT)
    ):
        return Drift("the answer is now empty", "all that was written is in the thought" if now.thought.strip() else "")
    if was.thought.strip() and not now.thought.strip():
        return Drift(
            "the thought is now in the answer" if was.thought.strip()[:20] in now.text else "the thought is gone"
        )
    return None


def _texts(was: Said, now: Said) -> list[tuple[str, str, str]]:
    """The parts of two replies in the order of writing, made equal where only their form differs."""
    beside = bool(was.thought or was.tool_calls)  # builds differ in the newlines between an answer and these
    answers = (was.text.strip(), now.text.strip()) if beside else (was.text, now.text)
    parts = [("the thought", was.thought.strip(), now.thought.strip()), ("the answer", *answers)]
    for (name, before), (_, after) in zip(was.tool_calls, now.tool_calls, strict=False):
        values = parsed(before or "{}"), parsed(after or "{}")
        first = next(differences(values[1], values[0]), None)
        if first and isinstance(first[1], str) and isinstance(first[2], str):
            parts.append((f"the argument {first[0]} of {name}", first[2], first[1]))
        elif first:
            parts.append((f"the call of {name}", before, after))
    return parts


def parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


def drift_of_numbers(was: Said, now: Said, tolerance: float) -> Drift | None:
    """An embedding by its distance relative to its length; a rerank score by its own."""
    if len(was.numbers) != len(now.numbers):
        return Drift("an embedding has another size", f"{len(now.numbers)} numbers, not {len(was.numbers)}")
    length = math.hypot(*was.numbers)
    gap = math.dist(was.numbers, now.numbers) / (max(length, 1) if len(was.numbers) == 1 else length or 1)
    if not gap <= tolerance:
        what = "a rerank score has moved" if len(was.numbers) == 1 else "an embedding has moved"
        return Drift(what, f"by {gap:.3f} of its size (rounding is under {tolerance:g})", round(gap, 1))
    return None
