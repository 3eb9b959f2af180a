"""`pinproof bisect`: the first build on which a check that passed no longer does."""

import argparse
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pinproof.commands.runs import run_check, run_flags, target_of
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.files import write_json
from pinproof.pins import conda, release
from pinproof.pins.cache import cache_root, digest
from pinproof.pins.pin import Pin, parse_pin
from pinproof.pins.source import commit_of, git
from pinproof.progress import say
from pinproof.report.files import publish
from pinproof.report.results import Json, header, raw_outcome, summary_of
from pinproof.report.text import plural, printable

Outcomes = dict[str, list[str]]  # check id -> raw outcome and summary
_BAD = ("failed", "unsupported")


def candidates(good: Pin, bad: Pin, device: str = "cpu", releases: bool = False) -> list[Pin]:
    """Both ends and all that lies between, oldest first."""
    between: list[Pin]
    if good.kind == bad.kind == "build" and int(good.value) < int(bad.value):
        numbers = {*conda.published_builds(device), *(release.tagged_builds() if releases else ())}
        between = [Pin("build", str(each)) for each in sorted(numbers) if int(good.value) < each < int(bad.value)]
        return [good, *between, bad]
    if good.kind == bad.kind == "crate":
        (series, _, first), (same, _, last) = good.value.rpartition("."), bad.value.rpartition(".")
        if series == same and first.isdigit() and last.isdigit() and int(first) < int(last):
            return [Pin("crate", f"{series}.{patch}") for patch in range(int(first), int(last) + 1)]
    if good.kind == bad.kind == "src" and good.value == bad.value and good.revision:
        start, end = commit_of(good.value, good.revision), commit_of(bad.value, bad.revision or "HEAD")
        commits = git(
            good.value, "rev-list", "--reverse", "--first-parent", "--ancestry-path", f"{start}..{end}"
        ).split()
        if commits:
            return [Pin("src", good.value, commit) for commit in (start, *commits)]
    raise BadInput(
        f"cannot bisect from {good} to {bad}: give an earlier and a later build number, crate version of one "
        "series, or src:PATH@REV of one checkout"
    )


def narrow(count: int, is_bad: Callable[[int], bool | None]) -> tuple[int, int]:
    """The last good and the first bad index, given that the ends are good and bad. None steps over one."""
    good, bad, untried = 0, count - 1, set(range(1, count - 1))
    while inside := [index for index in untried if good < index < bad]:
        middle = min(inside, key=lambda index: (abs(2 * index - good - bad), index))
        untried.remove(middle)
        if (verdict := is_bad(middle)) is not None:
            good, bad = (good, middle) if verdict else (middle, bad)
    return good, bad


class _Visits:
    """Each build's results, kept in the cache until the bisection ends, so that an interrupted one resumes."""

    def __init__(self, values: argparse.Namespace, target: str, pins: list[Pin]) -> None:
        self._flags, self._target = run_flags(values), target
        key = digest(self._flags, target, pins[0], pins[-1], str(Path.cwd()), header("")["pinproof"])
        self.path = cache_root() / "bisections" / f"{key[:16]}.json"
        self._seen: dict[str, Outcomes] = {}
        with suppress(OSError, ValueError):
            self._seen = {} if values.restart else json.loads(self.path.read_text())

    def outcomes(self, pin: Pin, checks: list[str] | None = None) -> Outcomes:
        if str(pin) in self._seen:
            say(f"resuming: {_name(pin)} was run before")
            return self._seen[str(pin)]
        say(f"trying {_name(pin)}")
        report = run_check([f"--{self._target}={pin}", *self._flags], checks)
        if report.get("partial") or not report["checks"]:
            raise CannotVerify(f"on {_name(pin)}, {'; '.join(report['reasons'])}")
        found = {check["id"]: [raw_outcome(check), summary_of(check)] for check in report["checks"]}
        if any(outcome != "error" for outcome, _ in found.values()):
            self._seen[str(pin)] = found
            write_json(self.path, self._seen)
        return found


def _name(pin: Pin) -> str:
    return pin.revision or str(pin)


def _regressed(good: Pin, bad: Pin, visits: _Visits) -> list[str]:
    """Confirms both ends."""
    before = visits.outcomes(good)
    passing = [check for check, (outcome, _) in before.items() if outcome == "passed"]
    after = visits.outcomes(bad, passing) if passing else {}
    if tracked := [check for check, (outcome, _) in after.items() if outcome in _BAD]:
        return tracked
    visits.path.unlink(missing_ok=True)
    pin, results = (bad, after) if passing else (good, before)
    if error := next((summary for outcome, summary in results.values() if outcome == "error"), None):
        raise CannotVerify(f"{_name(pin)} could not be judged: {error}")
    if passing:
        raise BadInput(f"{_name(bad)} is not bad: every selected check that passes on {_name(good)} passes there too")
    raise BadInput(f"{_name(good)} is not good: none of the selected checks passes there")


def run(values: argparse.Namespace) -> int:
    ends = parse_pin(values.good), parse_pin(values.bad)
    pins = candidates(*ends, values.device, values.releases)
    visits = _Visits(values, target_of(values, *ends), pins)
    tracked = _regressed(pins[0], pins[-1], visits)
    steps: dict[int, Json] = {}

    def is_bad(index: int) -> bool | None:
        try:
            found = visits.outcomes(pins[index], tracked)
        except BadInput:
            found = {"": ["error", "it cannot be installed"]}
        # However a check fails, the build is bad: a fault may be a crash on one build and silence on the next.
        broken = {check: summary for check, (outcome, summary) in found.items() if outcome in _BAD}
        errors = [summary for outcome, summary in found.values() if outcome == "error"]
        verdict = "bad" if broken else "skipped" if errors else "good"
        steps[index] = {"pin": _name(pins[index]), "verdict": verdict, "checks": broken, "reason": "".join(errors[:1])}
        say(f"{_name(pins[index])} is {verdict}" + (f": {errors[0].splitlines()[0]}" if verdict == "skipped" else ""))
        return None if verdict == "skipped" else bool(broken)

    good, bad = narrow(len(pins), is_bad)
    if bad not in steps:
        is_bad(bad)
    result: dict[str, Any] = header("bisect") | {
        "last_good": _name(pins[good]),
        "first_bad": _name(pins[bad]),
        "checks": steps[bad]["checks"],
        "regressed_later": [check for check in tracked if check not in steps[bad]["checks"]],
        "skipped": [step["pin"] for step in steps.values() if step["verdict"] == "skipped"],
        "could_also_be": [_name(pin) for pin in pins[good + 1 : bad]],
        "visited": list(steps.values()),
    }
    publish(printable(_text(result)), result, values)
    visits.path.unlink(missing_ok=True)
    return HOLDS


def _text(result: Json) -> str:
    lines = [f"first bad: {result['first_bad']} (last good: {result['last_good']})"]
    if result["skipped"]:
        lines.append(f"stepped over, as they could not be judged: {', '.join(result['skipped'])}")
    if result["could_also_be"]:
        lines.append(f"so the fault may have come with {' or '.join(result['could_also_be'])}")
    lines += [f"  {check}\n    {summary.splitlines()[0]}" for check, summary in result["checks"].items()]
    if later := result["regressed_later"]:
        lines.append(
            f"{plural(len(later), 'more check')} regressed after it; bisect from {result['first_bad']} for those"
        )
    return "\n".join(lines)
