"""Runs two sides and gathers the evidence that a verdict on a bump needs. `diff`, `bisect` and `bump` share it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from pinproof.commands.runs.check_run import CheckRun
from pinproof.commands.runs.gate.timing import gate_cases
from pinproof.commands.runs.spreading import cores, needs_one_core, spread
from pinproof.config.spec import Baseline, Scope, Spec
from pinproof.errors import BadInput, CannotVerify, PinproofError
from pinproof.results.contrast import BETWEEN_BUILDS
from pinproof.results.records import Report, SpeedCase, TargetFacts
from pinproof.results.verdict import Finding, Standing, Terms, decide
from pinproof.servers.targets.resources import Resources
from pinproof.system.progress import say, working_on
from pinproof.system.text import headline, plural

Side = Spec | Report  # one to run, or one that was
# Three more runs that agree leave a race that strikes half the time a chance of 1 in 256 to pass for a change.
RERUNS, RERUNS_OF_A_RACE = 3, 9
_SECONDS_A_WORKLOAD = {"quick": 6, "thorough": 30}


def no_checks(spec: Spec, partial: bool = False) -> Report:
    targets = [TargetFacts(name=name, pin=str(pin), runtime="none") for name, pin in spec.pins.items()]
    return Report(targets=targets, checks=[], partial=partial)


def judged_by(spec: Spec, old: Report) -> Spec:
    if spec.baseline.is_fixed:
        return spec
    replies = {check.id: check.evidence["greedy"] for check in old.checks if "greedy" in check.evidence}
    return replace(spec, baseline=Baseline(old.used_tolerances, replies, {each.name: each.pin for each in old.targets}))


def run_sides(old: Side, new: Side) -> tuple[Report, Report]:
    """After an interruption both reports are partial."""
    sides, reports, interrupted = [old, new], list[Report](), False
    with ExitStack() as stack:
        # Runs on probes can share the machine, and need nothing of OLD's results.
        together = cores() > 1 and all(isinstance(side, Spec) and needs_one_core(side) for side in sides)
        specs = {index: side for index, side in enumerate(sides) if together and isinstance(side, Spec)}
        runs = {index: stack.enter_context(CheckRun(spread(spec, cores() // 2))) for index, spec in specs.items()}
        for index, side in enumerate(sides):
            if isinstance(side, Report):
                reports.append(side)
                continue
            if index not in runs and not interrupted:
                spec = judged_by(side, reports[0]) if reports and side.baseline == Baseline() else side
                runs[index] = stack.enter_context(CheckRun(spread(spec, cores())))
            working_on("running the checks")
            while len(reports) == index:
                try:
                    reports.append(runs[index].result() if index in runs else no_checks(side, partial=True))
                except KeyboardInterrupt:
                    interrupted = True
                    for each in runs.values():
                        each.interrupt()
                except CannotVerify:
                    if not interrupted:
                        raise
                    reports.append(no_checks(side, partial=True))
    return reports[0], reports[1].but(partial=True) if interrupted else reports[1]


def _is_in_doubt(finding: Finding, reruns: int) -> bool:
    if finding.standing is Standing.CHANGED:
        return not reruns
    if finding.standing not in (Standing.REGRESSED, Standing.FIXED) or BETWEEN_BUILDS in finding.check.evidence:
        return False
    races = any(0 < failures < attempts for failures, attempts in finding.tries)
    return finding.check.seen != "unsupported" and reruns < (RERUNS_OF_A_RACE if races else RERUNS)


def with_reruns(report: Report, again: Report) -> Report:
    found = {check.id: check.but(reproduction=None) for check in again.checks}
    checks = [each.but(reruns=[*each.reruns, found[each.id]]) if each.id in found else each for each in report.checks]
    return report.but(checks=checks, partial=report.partial or again.partial)


def only(spec: Spec, ids: Sequence[str], old: Report) -> Spec:
    """For running some checks again. What the first run saved of a failure stays as it is."""
    return replace(
        judged_by(spec, old), check_ids=tuple(ids), asked=(), scope=Scope(), shrink=False, saves_failures=False
    )


def confirmed(sides: tuple[Side, Side], old: Report, new: Report, terms: Terms) -> tuple[Report, Report]:
    """Before anything is called a regression or a fix, it is run again on both sides."""
    for reruns in range(RERUNS_OF_A_RACE if any(isinstance(side, Spec) for side in sides) else 0):
        doubtful = [each.check.id for each in decide(new, old, terms).findings if _is_in_doubt(each, reruns)]
        if not doubtful or old.partial or new.partial:
            break
        say(f"running {plural(len(doubtful), 'check')} again on both sides (run {reruns + 2})")
        again = run_sides(
            *(only(side, doubtful, old) if isinstance(side, Spec) else side.but(checks=[]) for side in sides)
        )
        old, new = with_reruns(old, again[0]), with_reruns(new, again[1])
    return old, new


def _words_of(keyword: str | None) -> list[str]:
    return [word.strip().lower() for word in (keyword or "").split(" or ")]


def named_by(keyword: str | None) -> Callable[[str], bool]:
    """-k chooses among the gate's cases by a part of their names."""
    return lambda name: any(word in name.lower() for word in _words_of(keyword))


def with_named_cases(old: Spec, new: Spec, terms: Terms, keyword: str | None) -> Terms:
    """What is asked for by name must be measured."""
    terms = with_speed(old, new, terms, named_by(keyword))
    measured = [case.name for case in terms.speed or () if case.broken or not case.skipped]
    missed = [word for word in _words_of(keyword) if word and not any(map(named_by(word), measured))]
    gaps = [f"no case of the gate with {word!r} in its name was measured" for word in missed]
    return replace(terms, gaps=[*terms.gaps, *gaps])


def _in_one_runtime(*specs: Spec) -> Sequence[Spec]:
    """A script cannot run in a container, and a container is slower to start and to answer."""
    pins = [pin for spec in specs for pin in spec.pins.values()]
    has_script = any(pin.is_script() for pin in pins)
    specs = tuple(replace(spec, client=None) for spec in specs)  # one process cannot import two versions of it
    can_move = all(spec.runtime == "auto" for spec in specs) and not any(pin.is_image for pin in pins)
    return [replace(spec, runtime="process") for spec in specs] if has_script and can_move else specs


def with_speed(old: Spec, new: Spec, terms: Terms, wanted: Callable[[str], bool] = bool) -> Terms:
    cases: list[SpeedCase] = []
    gaps = list(terms.gaps)
    with ExitStack() as stack:
        try:
            before, after = (stack.enter_context(closing(Resources(spec))) for spec in _in_one_runtime(old, new))
            timed = {name: target for name, target in after.targets.items() if name not in terms.added}
            cases.extend(gate_cases(before.targets, timed, _SECONDS_A_WORKLOAD[new.profile], wanted))
        except KeyboardInterrupt:
            gaps.append("the run was interrupted")
        except BadInput:
            raise
        except PinproofError as error:
            gaps.append(headline(str(error)))
    return replace(terms, speed=cases, gaps=gaps)
