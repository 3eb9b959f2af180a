"""`pinproof bisect`: the first build on which a check that passed no longer does."""

import argparse
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pinproof import resources
from pinproof.commands.bisect_gate import GateAgainstGood
from pinproof.commands.comparison import RERUNS_OF_A_RACE, confirmed, only, with_reruns
from pinproof.commands.diff import prepared
from pinproof.commands.runs import run_check, target_of
from pinproof.devices import CPU
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.files import write_json
from pinproof.pins.cache import cache_root, digest, stamp_of
from pinproof.pins.install import published_numbers
from pinproof.pins.pin import NUMBERED, Pin, parse_pin
from pinproof.pins.source import commit_of, git
from pinproof.progress import say
from pinproof.report.files import publish
from pinproof.report.text import plural, printable
from pinproof.session.facts import content_of
from pinproof.spec import ReportFiles, Scope, Spec
from pinproof.spec.options import Options
from pinproof.spec.resolve import resolve
from pinproof.symptoms import headline
from pinproof.targets.llmos import source_of_client
from pinproof.verdicts.records import GATE, Json, Report, header
from pinproof.verdicts.storage import read_report, report_to_json
from pinproof.verdicts.verdict import Finding, Standing, Terms, decide

_BAD = (Standing.REGRESSED, Standing.REFUSED)
_Sighting = tuple[dict[str, str], Sequence[str]]  # on one build: what is wrong, by id, and what could not be judged


def candidates(good: Pin, bad: Pin, device: str = CPU.name, releases: bool = False) -> list[Pin]:
    """Both ends and all that lies between, oldest first."""
    between: list[Pin]
    if good.kind == bad.kind and good.kind in NUMBERED and int(good.value) < int(bad.value):
        numbers = published_numbers(good.kind, device, releases)
        between = [Pin(good.kind, str(each)) for each in numbers if int(good.value) < each < int(bad.value)]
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


def inputs_of(spec: Spec) -> list[object]:
    """All that results depend on beside the build, by content: a file that has changed starts the work anew."""
    files = [
        *spec.checks,
        *spec.templates,
        *(spec.line.files if spec.line else ()),
        resources.SUITES,
        resources.GOLDENS,
    ]
    files += filter(None, [spec.traces, source_of_client(spec.client) if spec.client else None])
    models = [
        Path(name.removeprefix("twin:"))
        for name in (spec.model, spec.draft_model, spec.line and spec.line.model)
        if name
    ]
    stamps = [stamp_of(each) for each in models if each.is_file()]
    return [replace(spec, reports=ReportFiles()), *(content_of(path) for path in files if path.exists()), stamps]


class _Visits:
    """Each build's results, kept in the cache until the bisection ends, so that an interrupted one resumes."""

    def __init__(self, spec: Spec, target: str, pins: list[Pin], restart: bool) -> None:
        self._spec, self._target = spec, target
        key = digest(*inputs_of(spec), target, pins[0], pins[-1], header("")["pinproof"])
        self._folder = cache_root() / "bisections" / key[:16]
        if restart:
            self.forget()

    def spec_for(self, pin: Pin) -> Spec:
        return replace(self._spec, pins={self._target: pin})

    def report(self, pin: Pin, run: Callable[[Spec], Report]) -> Report:
        path = self._folder / f"{digest(str(pin))[:16]}.json"
        with suppress(BadInput):
            stored = read_report(path)
            say(f"resuming: {_name(pin)} was run before")
            return stored
        say(f"trying {_name(pin)}")
        report = run(self.spec_for(pin))
        if report.partial or report.missing or not report.checks:
            raise CannotVerify(f"on {_name(pin)}, {'; '.join(decide(report).reasons)}")
        if any(check.seen != "error" for check in report.checks):
            write_json(path, report_to_json(report))
        return report

    def forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


@dataclass(frozen=True)
class _Step:
    pin: str
    verdict: str  # good, bad or skipped
    checks: dict[str, str]
    reason: str = ""


def _name(pin: Pin) -> str:
    return pin.revision or str(pin)


def _findings(good: Report, other: Report, terms: Terms) -> list[Finding]:
    ran = {check.id for check in other.checks}
    return list(decide(other, good.but(checks=[each for each in good.checks if each.id in ran]), terms).findings)


def _bad(findings: list[Finding]) -> list[Finding]:
    return [
        each
        for each in findings
        if each.standing in _BAD and each.was and (each.standing is Standing.REGRESSED or not each.was.failures)
    ]


def _ends(pins: list[Pin], visits: _Visits, terms: Terms) -> tuple[Report, list[Finding]]:
    """GOOD's results, and what has regressed on BAD."""
    good, bad = pins[0], pins[-1]
    before = visits.report(good, run_check)
    if not (judged := [check.id for check in before.checks if check.seen in ("passed", "failed")]) or not any(
        check.seen == "passed" for check in before.checks
    ):
        visits.forget()
        if error := next((check.said for check in before.checks if check.seen == "error"), None):
            raise CannotVerify(f"{_name(good)} could not be judged: {error}")
        raise BadInput(f"{_name(good)} is not good: none of the selected checks passes there")
    after = visits.report(bad, lambda spec: run_check(only(spec, judged, before)))
    before, after = confirmed((visits.spec_for(good), visits.spec_for(bad)), before, after, terms)
    if before.partial or after.partial:
        raise KeyboardInterrupt
    if tracked := _bad(_findings(before, after, terms)):
        return before, tracked
    visits.forget()
    if error := next((check.said for check in after.checks if check.seen == "error"), None):
        raise CannotVerify(f"{_name(bad)} could not be judged: {error}")
    raise BadInput(f"{_name(bad)} is not bad: every selected check that passes on {_name(good)} passes there too")


def run(values: argparse.Namespace) -> int:
    ends = parse_pin(values.good), parse_pin(values.bad)
    options = Options.among(vars(values))
    pins, target = candidates(*ends, options.device or CPU.name, values.releases), target_of(values.target, *ends)
    asked = replace(resolve(options, {target: pins[0]}), scope=Scope())
    if asked.only == ("bench",):
        return _bisect_gate(GateAgainstGood(asked, target, pins[0]), pins, asked.reports)
    if "bench" in asked.only:
        raise BadInput("bisect follows checks, or with --only bench the speed gate, but not both at once")
    spec = prepared(asked)
    assert isinstance(spec, Spec)
    # What the user has accepted is still a change to look for.
    terms = Terms([entry for entry in spec.known if not entry.own])
    visits = _Visits(spec, target, pins, values.restart)
    before, tracked = _ends(pins, visits, terms)
    ids = [each.check.id for each in tracked]
    races = any(failures < attempts for each in tracked for failures, attempts in each.tries[1:] if failures)

    def attempts(spec: Spec) -> Report:
        report = run_check(only(spec, ids, before))
        for _ in range(RERUNS_OF_A_RACE if races else 0):  # one pass does not clear a build of a race
            if not _bad(_findings(before, report, terms)):
                report = with_reruns(report, run_check(only(spec, ids, before)))
        return report

    def look(index: int) -> _Sighting:
        try:
            findings = _findings(before, visits.report(pins[index], attempts), terms)
            errors = [each.check.said for each in findings if each.standing is Standing.UNJUDGED]
        except BadInput:
            findings, errors = [], ["it cannot be installed"]
        # However a check fails, the build is bad: a fault may be a crash on one build and silence on the next.
        broken = {each.check.id: each.check.said for each in _bad(findings)}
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
    steps = {len(pins) - 1: _Step(_name(pins[-1]), "bad", tracked)}

    def is_bad(index: int) -> bool | None:
        broken, errors = look(index)
        verdict = "bad" if broken else "skipped" if errors else "good"
        steps[index] = _Step(_name(pins[index]), verdict, broken, "".join(errors[:1]))
        say(f"{_name(pins[index])} is {verdict}" + (f": {headline(errors[0])}" if verdict == "skipped" else ""))
        return None if verdict == "skipped" else bool(broken)

    good, bad = narrow(len(pins), is_bad)
    result = header("bisect") | {
        "last_good": _name(pins[good]),
        "first_bad": _name(pins[bad]),
        "checks": steps[bad].checks,
        "regressed_later": [check for check in tracked if check not in steps[bad].checks],
        "skipped": [step.pin for step in steps.values() if step.verdict == "skipped"],
        "could_also_be": [_name(pin) for pin in pins[good + 1 : bad]],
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
