"""`pinproof selftest`: each mutant must fail a check that passes without it, and for the right reason."""

import argparse
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from pinproof.commands.runs import CheckRun, run_check
from pinproof.commands.spreading import cores, spread
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.faults.mutant import Mutant
from pinproof.faults.mutants import MUTANTS
from pinproof.kinds import KINDS, LLAMA, owner_of
from pinproof.known import all_known_failures, id_matches
from pinproof.models.probes import probe
from pinproof.progress import say
from pinproof.report.files import publish
from pinproof.report.selftest import MutantResult, selftest_text
from pinproof.resources import FOLDERS
from pinproof.spec import Spec
from pinproof.spec.line import read_line
from pinproof.spec.options import Options
from pinproof.spec.resolve import resolve
from pinproof.verdicts.records import CheckResult, header
from pinproof.verdicts.verdict import decide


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
    # A project's own model, client, line and traces have no part in this.
    spec = Spec(pins, tuple(pins), asked.device, asked.runtime, only=folders, profile=asked.profile, seed=asked.seed)
    line = read_line(f"-c 2048 -np 2 --temp 0.5 -md '{probe('draft').path}'") if "deployment" in folders else None
    spec = replace(spec, line=line, known=all_known_failures(None), saves_failures=False)
    say("running the checks with no mutant")
    narrow = asked.keyword and not (values.full or any(mutant.blunt for mutant in mutants))
    baseline = run_check(spread(replace(spec, keyword=_near_catchers(mutants)) if narrow else spec, cores()))
    passing = [check for check in baseline.checks if check.outcome == "passed"]
    results = list(_run_all(mutants, passing, spec, values.full))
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
        pin, subjects = spec.pins.get(owner_of(mutant.target)), KINDS[mutant.target].subject_pins
        return pin is not None and (
            not mutant.blunt or mutant.target not in spec.pins or not subjects or pin.kind in subjects
        )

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
    return mutants


def _near_catchers(mutants: list[Mutant]) -> str:
    """A -k expression that selects at least the checks which should catch these."""
    names = (pattern.rpartition("::")[2].partition("[")[0] for mutant in mutants for pattern in mutant.catchers)
    return " or ".join(sorted({max(re.findall(r"\w+", name), key=len, default="test_") for name in names}))


def _checks_for(mutant: Mutant, passing: list[CheckResult], full: bool) -> tuple[str, ...]:
    mine = [check for check in passing if check.target == mutant.target]
    if mutant.blunt:
        # A check with a case for each of a hundred models runs one code, so a few of them stand for it.
        cases: dict[str, list[str]] = {}
        for check in (each for each in mine if each.requests):
            cases.setdefault(check.id.partition("[")[0], []).append(check.id)
        return tuple(
            each for ids in cases.values() for each in (ids if full or len(ids) <= 25 else ids[:: len(ids) // 3])
        )
    return tuple(each.id for each in mine if each.promise == mutant.promise and (full or _reasons(mutant, each.id)))


def _run_all(mutants: list[Mutant], passing: list[CheckResult], spec: Spec, full: bool) -> Iterator[MutantResult]:
    running: deque[tuple[Mutant, CheckRun | None]] = deque()
    with ExitStack() as stack:
        # The long runs first and together, as each waits for the one before it.
        for mutant in sorted(mutants, key=lambda each: (not each.blunt, each.blunt and each.target != LLAMA.name)):
            owner, checks = owner_of(mutant.target), _checks_for(mutant, passing, full)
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
