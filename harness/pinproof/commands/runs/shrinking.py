"""Shrinks a scenario on which two builds differ. It takes both, so it is done here and not in a check."""

import time
from contextlib import closing, suppress
from pathlib import Path

from pinproof.checks.generated import scenarios
from pinproof.checks.generated.exploring import cause_of, number_of, shrunk
from pinproof.checks.generated.play import play
from pinproof.checks.generated.scenario import Scenario
from pinproof.config.spec import DEFAULT_ARTIFACTS, Spec
from pinproof.errors import PinproofError
from pinproof.oracles.cases import AS_ON_OLD, Case, Difference, difference
from pinproof.plugin import artifacts
from pinproof.results.generated import CAUSE, SMALLEST, differences, has_same_kernels
from pinproof.results.records import CheckResult, Report
from pinproof.results.verdict import Ruling, Standing, Verdict
from pinproof.servers.clients import trial
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.resources import Resources
from pinproof.system.files import user_path
from pinproof.system.progress import say
from pinproof.system.text import plural

_SECONDS_EACH, _SECONDS_IN_ALL, _SECONDS_FOR_CHANGES = 8, 40, 8


def with_smallest(old: Spec, new: Spec, verdict: Verdict) -> Report:
    """NEW's report, in which each scenario that differs from OLD has its smallest form and a reproduction of that."""
    differing = [each for each in verdict.rulings if _code(each).startswith(AS_ON_OLD)]
    if not (verdict.old and (differing := [each for each in differing if "scenario" in each.check.evidence])):
        return verdict.new
    say(f"shrinking {plural(len(differing), 'scenario')} on which the builds differ")
    checks, before = ({check.id: check for check in side.checks} for side in (verdict.new, verdict.old))
    began, scale = time.monotonic(), 10 if new.thorough else 1
    with closing(Resources(old)) as on_old, closing(Resources(new)) as on_new:
        for ruling in sorted(differing, key=lambda each: -each.standing.value):
            check, kernels = checks[ruling.check.id], has_same_kernels(verdict.old, verdict.new, ruling.check.target)
            found = (
                each for each in differences(before[check.id], check, kernels) if f" of {each[0].key};" in _code(ruling)
            )
            engines = on_old.targets[check.target], on_new.targets[check.target]
            if (first := next(found, None)) and isinstance(engines[0], Engine) and isinstance(engines[1], Engine):
                budget = scale * (_SECONDS_FOR_CHANGES if ruling.standing is Standing.CHANGED else _SECONDS_IN_ALL)
                seconds = min(_SECONDS_EACH, began + budget - time.monotonic())
                with suppress(PinproofError, OSError):  # the ruling stands as it is
                    checks[check.id] = _Shrinker(engines[0], engines[1], kernels, *first).result(check, new, seconds)
    return verdict.new.but(checks=list(checks.values()))


def _code(ruling: Ruling) -> str:
    return ruling.check.failure.code if ruling.check.failure else ""


class _Shrinker:
    def __init__(self, old: Engine, new: Engine, same_kernels: bool, case: Case, found: Difference) -> None:
        self._engines, self._same_kernels, self._case, self._aspect = (old, new), same_kernels, case, found.aspect

    def _difference(self, scenario: Scenario) -> Difference | None:
        cases = []
        for engine in self._engines:
            engine.host.pool.end_check(suspect=False)
            trial.begin(trial.Trial())
            cases.append(play(engine, scenario)[-1])
        found = difference(cases[0], cases[1], self._same_kernels)
        return found if found and found.aspect == self._aspect else None

    def result(self, check: CheckResult, spec: Spec, seconds: float) -> CheckResult:
        name, turn = check.evidence["scenario"]
        start = scenarios.drawn(spec.seed, turn)[name].up_to(number_of(self._case.key))
        smallest = shrunk(start, lambda each: bool(self._difference(each)), seconds)
        if not (found := self._difference(smallest)):
            return check
        told = {"key": self._case.key, "says": f"{found.says}\n{smallest}", CAUSE: cause_of(smallest)}
        running = trial.current()
        mine = [each for each in running.exchanges if each.endpoint.spoiled and each.method == "POST"]
        scene = artifacts.Scene(self._engines[1], mine, list(dict.fromkeys(each.endpoint for each in mine)), [])
        shown = check.but(summary=told["says"], outcome="passed", raw="passed")
        steps = scene.reproduction(shown)
        root = user_path(spec.artifacts) if spec.artifacts else Path(DEFAULT_ARTIFACTS)
        folder = (
            root / artifacts.folder_name(str(self._engines[1].pin)) / artifacts.folder_name(f"{check.id} against OLD")
        )
        scene.save(folder, steps, shown)
        told |= {"artifacts": str(folder)}
        return check.but(
            evidence=check.evidence | {SMALLEST: told | {"reproduction": artifacts.abridged(steps).to_json()}}
        )
