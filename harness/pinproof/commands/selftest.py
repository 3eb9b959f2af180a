"""`pinproof selftest`: each mutant must fail a check that passes without it, and for the right reason."""

import argparse
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pinproof.commands.runs.check_run import CheckRun, run_check
from pinproof.commands.runs.spreading import cores, spread
from pinproof.config.line import read_line
from pinproof.config.options import Options
from pinproof.config.own_commands import OwnCommands
from pinproof.config.resolve import resolve
from pinproof.config.spec import Spec
from pinproof.config.targets import IK, LLAMA, owner_of
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.models.probes.named import probe
from pinproof.mutants import MUTANTS
from pinproof.mutants.program import PROGRAM
from pinproof.oracles.cases import GENERATED
from pinproof.results.records import CheckResult, header
from pinproof.results.report.files import publish
from pinproof.results.report.selftest import MutantResult, selftest_text
from pinproof.results.verdict import decide
from pinproof.servers.faults.mutant import Mutant
from pinproof.system.progress import say
from pinproof.system.resources import FOLDERS
from pinproof.system.wildcards import id_matches


def run(values: argparse.Namespace) -> int:
    asked = resolve(Options.among(vars(values)))
    mutants = _selected(asked)
    everything = any(mutant.blunt for mutant in mutants) and not asked.only
    folders = tuple(
        name for name in FOLDERS if name != "bench" and (everything or any(each.promise == name for each in mutants))
    )
    pins = {name: pin for name, pin in asked.pins.items() if name in {owner_of(mutant.target) for mutant in mutants}}
    folders = (
        folders
        if LLAMA.name in pins
        else tuple(name for name in folders if any(each.promise == name and not each.blunt for each in mutants))
    )
    # A project's own model, client, line, program and traces have no part in this.
    spec = Spec(pins, tuple(pins), asked.device, asked.runtime, only=folders, profile=asked.profile, seed=asked.seed)
    line = read_line(f"-c 2048 -np 2 --temp 0.5 -md '{probe('draft').path}'") if "deployment" in folders else None
    commands = OwnCommands(Path.cwd(), Path.cwd(), PROGRAM) if line else None
    spec = replace(spec, line=line, commands=commands, saves_failures=False)
    say("running the checks with no mutant")
    narrow = asked.keyword and not (values.full or any(mutant.blunt for mutant in mutants))
    baseline = run_check(spread(replace(spec, keyword=_near_catchers(mutants)) if narrow else spec, cores()))
    passing = [check for check in baseline.checks if check.outcome == "passed"]
    results = list(_run_all(mutants, baseline.checks, spec, values.full))
    caught = {check for result in results if not result.blunt for check in result.caught_by}
    never_failed = [] if asked.keyword else [check.id for check in passing if check.id not in caught]
    reasons = [*decide(baseline).reasons, *(f"{each.name}: {each.error}" for each in results if each.error)]
    survived = any(not each.is_caught and not each.error for each in results)
    status = FAILED if survived or (never_failed and not reasons) else UNVERIFIED if reasons else HOLDS
    report = header("selftest") | {
        "targets": [target.to_json() for target in baseline.targets],
        "mutants": list(map(vars, results)),
        "never_failed": never_failed,
        "reasons": reasons,
        "exit_status": status,
    }
    publish(selftest_text(results, never_failed, reasons, status), report, asked.reports)
    return status


def _selected(spec: Spec) -> list[Mutant]:
    words = [word.strip() for word in (spec.keyword or "").split(" or ")]

    def has_its_target(mutant: Mutant) -> bool:
        pin = spec.pins.get(owner_of(mutant.target))
        # ik's blunt mutants stand in front of our driver, which only the crate gives.
        return pin is not None and not (mutant.blunt and mutant.target == IK.name and pin.subject_of != IK.name)

    mutants = [
        mutant
        for mutant in MUTANTS.values()
        if has_its_target(mutant)
        and (spec.device.is_gpu or not mutant.needs_gpu)
        and mutant.promise in (spec.only or FOLDERS)
        and any(word in mutant.name for word in words)
    ]
    if not mutants:
        raise BadInput("no mutant was selected")
    if idle := [word for word in words if not any(word in each.name for each in mutants)]:
        raise BadInput(f"-k: no mutant of this run has {idle[0]!r} in its name")
    return mutants


def _near_catchers(mutants: list[Mutant]) -> str:
    """A -k expression that selects at least the checks which should catch these."""
    names = (pattern.rpartition("::")[2].partition("[")[0] for mutant in mutants for pattern in mutant.catchers)
    return " or ".join(sorted({max(re.findall(r"\w+", name), key=len, default="test_") for name in names}))


def _checks_for(mutant: Mutant, baseline: list[CheckResult], full: bool) -> tuple[str, ...]:
    mine = [check for check in baseline if check.target == mutant.target and check.outcome == "passed"]
    if not any(_reasons(mutant, each.id) for each in mine):  # a search goes on past a known defect
        searches = (each for each in baseline if each.outcome == "known" and GENERATED in each.evidence)
        mine += [each for each in searches if each.target == mutant.target and _reasons(mutant, each.id)][:2]
    if mutant.blunt:
        # A check with a case for each of a hundred models runs one code, so a few of them stand for it.
        cases: dict[str, list[str]] = {}
        for check in (each for each in mine if each.requests):
            cases.setdefault(check.id.partition("[")[0], []).append(check.id)
        return tuple(
            each for ids in cases.values() for each in (ids if full or len(ids) <= 25 else ids[:: len(ids) // 3])
        )
    return tuple(each.id for each in mine if each.promise == mutant.promise and (full or _reasons(mutant, each.id)))


def _run_all(mutants: list[Mutant], baseline: list[CheckResult], spec: Spec, full: bool) -> Iterator[MutantResult]:
    running: deque[tuple[Mutant, CheckRun | None]] = deque()
    with ExitStack() as stack:
        # The long runs first and together, as each waits for the one before it.
        for mutant in sorted(mutants, key=lambda each: (not each.blunt, each.blunt and each.target != LLAMA.name)):
            owner, checks = owner_of(mutant.target), _checks_for(mutant, baseline, full)
            planted = replace(spec, pins={owner: spec.pins[owner]}, mutant=mutant.name, check_ids=checks)
            running.append((mutant, stack.enter_context(CheckRun(planted)) if checks else None))
            if len(running) >= min(cores(), 8):
                yield _judge(*running.popleft())
        yield from (_judge(*each) for each in running)


def _reasons(mutant: Mutant, check_id: str) -> list[str]:
    return [reason for pattern, reason in mutant.catchers.items() if id_matches(pattern, check_id)]


def _judge(mutant: Mutant, run: CheckRun | None) -> MutantResult:
    report = run.result() if run else None
    checks = report.checks if report else []
    failed = {check.id: check.said for check in checks if check.outcome == "failed"}
    caught = [check for check, said in failed.items() if any(re.search(why, said) for why in _reasons(mutant, check))]
    errors = [check.said for check in checks if check.outcome == "error"]
    error = (
        "" if caught else "no check that should catch it passes on this build" if not checks else "".join(errors[:1])
    )
    # Under a blunt mutant a check may fail or be unjudged. It may not pass, be excused or call the feature missing.
    green = ("passed", "known", "unsupported")
    missed = [each.id for each in checks if (each.outcome in green if mutant.blunt else each.id not in failed)]
    result = MutantResult(
        name=mutant.name,
        promise=mutant.promise,
        target=mutant.target,
        blunt=mutant.blunt,
        caught_by=caught,
        failed_otherwise={check: said for check, said in failed.items() if check not in caught},
        missed_by=missed,
        error="its run was interrupted" if report and report.partial else error,
    )
    say(f"{mutant.name}: {'caught' if result.is_caught else 'not judged' if result.error else 'SURVIVED'}")
    return result
