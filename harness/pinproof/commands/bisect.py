"""`pinproof bisect`: the first build on which a check that passed no longer does."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pinproof.builds.devices import CPU
from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin
from pinproof.commands.bisect_gate import GateAgainstGood
from pinproof.commands.diff import prepared
from pinproof.commands.runs.check_run import run_check, target_of
from pinproof.commands.runs.confirming import RERUNS_OF_A_RACE, confirmed, only, with_reruns
from pinproof.commands.runs.store import Store
from pinproof.config.options import Options
from pinproof.config.resolve import as_given, with_its_deployment
from pinproof.config.spec import ReportFiles, Scope, Spec
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.results.records import GATE, Json, Report, header
from pinproof.results.report.files import publish
from pinproof.results.verdict import Ruling, Standing, Terms, decide
from pinproof.system.cache import digest
from pinproof.system.progress import say
from pinproof.system.text import headline, plural, printable

_BAD = (Standing.REGRESSED, Standing.REFUSED)
_Sighting = tuple[dict[str, str], Sequence[str]]  # on one build: what is wrong, by id, and what could not be judged


def candidates(good: Pin, bad: Pin, device: str = CPU.name, releases: bool = False) -> list[Pin]:
    """Both ends and all that lies between, oldest first."""
    if type(good) is type(bad) and (steps := good.steps_to(bad, device, releases)):
        return steps
    raise BadInput(
        f"cannot bisect from {good} to {bad}: give an earlier and a later build number, release:BUILD, crate "
        "version of one series, or src:PATH@REV of one checkout"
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

    def __init__(self, spec: Spec, target: str, pins: list[Pin], restart: bool) -> None:
        self._spec, self._target = spec, target
        self._store = Store(spec, "bisect", target, pins[0], pins[-1], spec.known)
        if restart:
            self.forget()

    def spec_for(self, pin: Pin) -> Spec:
        return replace(self._spec, pins={self._target: pin})

    def report(self, pin: Pin, run: Callable[[Spec], Report]) -> Report:
        if stored := self._store.recall(name := digest(str(pin))[:16]):
            say(f"resuming: {pin.short_name} was run before")
            return stored
        say(f"trying {pin.short_name}")
        report = run(self.spec_for(pin))
        if report.partial or report.missing or not report.checks:
            raise CannotVerify(f"on {pin.short_name}, {'; '.join(decide(report).reasons)}")
        if any(check.seen != "error" for check in report.checks):
            self._store.keep(name, report)
        return report

    def forget(self) -> None:
        self._store.forget()


@dataclass(frozen=True)
class _Step:
    pin: str
    verdict: str  # good, bad or skipped
    checks: dict[str, str]
    reason: str = ""


def _rulings(good: Report, other: Report, terms: Terms) -> list[Ruling]:
    ran = {check.id for check in other.checks}
    return list(decide(other, good.but(checks=[each for each in good.checks if each.id in ran]), terms).rulings)


def _bad(rulings: list[Ruling]) -> list[Ruling]:
    return [
        each
        for each in rulings
        if each.standing in _BAD and each.was and (each.standing is Standing.REGRESSED or not each.was.failures)
    ]


def _ends(pins: list[Pin], visits: _Visits, terms: Terms) -> tuple[Report, list[Ruling]]:
    """GOOD's results, and what has regressed on BAD."""
    good, bad = pins[0], pins[-1]
    before = visits.report(good, run_check)
    if not (judged := [check.id for check in before.checks if check.seen in ("passed", "failed")]) or not any(
        check.seen == "passed" for check in before.checks
    ):
        visits.forget()
        if error := next((check.said for check in before.checks if check.seen == "error"), None):
            raise CannotVerify(f"{good.short_name} could not be judged: {error}")
        raise BadInput(f"{good.short_name} is not good: none of the selected checks passes there")
    after = visits.report(bad, lambda spec: run_check(only(spec, judged, before)))
    before, after = confirmed((visits.spec_for(good), visits.spec_for(bad)), before, after, terms)
    if before.partial or after.partial:
        raise KeyboardInterrupt
    if tracked := _bad(_rulings(before, after, terms)):
        return before, tracked
    visits.forget()
    if error := next((check.said for check in after.checks if check.seen == "error"), None):
        raise CannotVerify(f"{bad.short_name} could not be judged: {error}")
    raise BadInput(
        f"{bad.short_name} is not bad: every selected check that passes on {good.short_name} passes there too"
    )


def run(values: argparse.Namespace) -> int:
    ends = parse_pin(values.good), parse_pin(values.bad)
    options = Options.among(vars(values))
    pins, target = candidates(*ends, options.device or CPU.name, values.releases), target_of(values.target, *ends)
    asked = replace(with_its_deployment(as_given(options, {target: pins[0]}), options, discover=False), scope=Scope())
    if asked.only == ("bench",):
        return _bisect_gate(GateAgainstGood(asked, target, pins[0]), pins, asked.reports)
    if "bench" in asked.only:
        raise BadInput("bisect follows checks, or with --only bench the speed gate, but not both at once")
    spec = prepared(asked)
    assert isinstance(spec, Spec)
    # What the user has accepted is still a change to look for.
    terms = Terms()
    visits = _Visits(spec, target, pins, values.restart)
    before, tracked = _ends(pins, visits, terms)
    ids = [each.check.id for each in tracked]
    races = any(failures < attempts for each in tracked for failures, attempts in each.tries[1:] if failures)

    def attempts(spec: Spec) -> Report:
        report = run_check(only(spec, ids, before))
        for _ in range(RERUNS_OF_A_RACE if races else 0):  # one pass does not clear a build of a race
            if not _bad(_rulings(before, report, terms)):
                report = with_reruns(report, run_check(only(spec, ids, before)))
        return report

    def look(index: int) -> _Sighting:
        try:
            rulings = _rulings(before, visits.report(pins[index], attempts), terms)
            errors = [each.check.said for each in rulings if each.standing is Standing.UNJUDGED]
        except BadInput:
            rulings, errors = [], ["it cannot be installed"]
        # However a check fails, the build is bad: a fault may be a crash on one build and silence on the next.
        broken = {each.check.id: each.check.said for each in _bad(rulings)}
        return broken, errors

    _search(pins, {each.check.id: each.check.said for each in tracked}, look, spec.reports)
    visits.forget()
    return HOLDS


def _bisect_gate(gate: GateAgainstGood, pins: list[Pin], reports: ReportFiles) -> int:
    tracked = gate.tracked(pins[-1])

    def look(index: int) -> _Sighting:
        try:
            return gate.worse(pins[index], lambda name: GATE + name in tracked)
        except BadInput:
            return {}, ["it cannot be installed"]

    _search(pins, tracked, look, reports)
    return HOLDS


def _search(pins: list[Pin], tracked: dict[str, str], look: Callable[[int], _Sighting], reports: ReportFiles) -> None:
    """`tracked` is what is wrong with the last pin."""
    steps = {len(pins) - 1: _Step(pins[-1].short_name, "bad", tracked)}

    def is_bad(index: int) -> bool | None:
        broken, errors = look(index)
        verdict = "bad" if broken else "skipped" if errors else "good"
        steps[index] = _Step(pins[index].short_name, verdict, broken, "".join(errors[:1]))
        say(f"{pins[index].short_name} is {verdict}" + (f": {headline(errors[0])}" if verdict == "skipped" else ""))
        return None if verdict == "skipped" else bool(broken)

    good, bad = narrow(len(pins), is_bad)
    result = header("bisect") | {
        "last_good": pins[good].short_name,
        "first_bad": pins[bad].short_name,
        "checks": steps[bad].checks,
        "regressed_later": [check for check in tracked if check not in steps[bad].checks],
        "skipped": [step.pin for step in steps.values() if step.verdict == "skipped"],
        "could_also_be": [pin.short_name for pin in pins[good + 1 : bad]],
        "visited": list(map(vars, steps.values())),
    }
    publish(printable(_text(result)), result, reports)


def _text(result: Json) -> str:
    lines = [f"first bad: {result['first_bad']} (last good: {result['last_good']})"]
    if result["skipped"]:
        lines.append(f"stepped over, as they could not be judged: {', '.join(result['skipped'])}")
    if result["could_also_be"]:
        lines.append(f"so the fault may have come with {' or '.join(result['could_also_be'])}")
    lines += [f"  {check}\n    {headline(summary)}" for check, summary in result["checks"].items()]
    if later := result["regressed_later"]:
        lines.append(
            f"{plural(len(later), 'more check')} regressed after it; bisect from {result['first_bad']} for those"
        )
    return "\n".join(lines)
