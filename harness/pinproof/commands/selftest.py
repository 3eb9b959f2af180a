"""`pinproof selftest`: each mutant must fail a check that passes without it, and for the right reason."""

import argparse
import os
import re
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack

from pinproof.commands.runs import CheckRun, run_check, run_flags
from pinproof.config import find_pins, load_pins
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.faults.mutant import Mutant
from pinproof.faults.mutants import MUTANTS
from pinproof.known import id_matches
from pinproof.progress import say
from pinproof.report.files import publish
from pinproof.report.results import FOLDERS, Json, header, summary_of
from pinproof.report.terminal import selftest_text
from pinproof.session.options import parse_promises


def run(values: argparse.Namespace) -> int:
    named = {name: getattr(values, name) for name in ("llama", "ik") if getattr(values, name)}
    pins = named or {name: str(pin) for name, pin in load_pins(find_pins(values.pins), values.device).pins.items()}
    mutants = _selected(values, pins)
    promises = [promise for promise in FOLDERS if any(mutant.promise == promise for mutant in mutants)]
    with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:
        # An empty pins file: a project's own model, client and traces have no part in this.
        flags = [*run_flags(values, skip=("--only", "-k", "--pins")), f"--pins={os.devnull}", f"--artifacts={scratch}"]
        owners = {_owner(mutant) for mutant in mutants}
        say("running the checks with no mutant")
        baseline = run_check([*(f"--{name}={pins[name]}" for name in owners), *flags, f"--only={','.join(promises)}"])
        passing = [check for check in baseline["checks"] if check["outcome"] == "passed"]
        results = list(_run_all(mutants, passing, pins, flags, values.full))
    caught = {check for result in results for check in result["caught_by"]}
    report: Json = header("selftest") | {
        "targets": baseline["targets"],
        "mutants": results,
        "never_failed": [] if values.k else [check["id"] for check in passing if check["id"] not in caught],
        "reasons": baseline["reasons"] + [f"{each['name']}: {each['error']}" for each in results if each["error"]],
    }
    survived = any(not each["caught_by"] and not each["error"] for each in results)
    report["exit_status"] = UNVERIFIED if report["reasons"] else HOLDS
    if survived or (report["never_failed"] and not report["reasons"]):
        report["exit_status"] = FAILED
    publish(selftest_text(report), report, values)
    return int(report["exit_status"])


def _owner(mutant: Mutant) -> str:
    return "ik" if mutant.target == "ik" else "llama"


def _selected(values: argparse.Namespace, pins: dict[str, str]) -> list[Mutant]:
    only, words = parse_promises(values.only), [word.strip() for word in (values.k or "").split(" or ")]
    mutants = [
        mutant
        for mutant in MUTANTS.values()
        if _owner(mutant) in pins and mutant.promise in (only or FOLDERS) and any(word in mutant.name for word in words)
    ]
    if not mutants:
        raise BadInput("no mutant was selected")
    return mutants


def _run_all(
    mutants: list[Mutant], passing: list[Json], pins: dict[str, str], flags: list[str], full: bool
) -> Iterator[Json]:
    running: deque[tuple[Mutant, CheckRun | None]] = deque()
    with ExitStack() as stack:
        for mutant in mutants:
            mine = [
                check["id"]
                for check in passing
                if (check["promise"], check["target"]) == (mutant.promise, mutant.target)
            ]
            checks = [check for check in mine if full or _reasons(mutant, check)]
            line = [f"--{_owner(mutant)}={pins[_owner(mutant)]}", f"--mutant={mutant.name}", *flags]
            running.append((mutant, stack.enter_context(CheckRun(line, checks, quiet=True)) if checks else None))
            if len(running) >= min(len(os.sched_getaffinity(0)), 8):
                yield _judge(*running.popleft())
        yield from (_judge(*each) for each in running)


def _reasons(mutant: Mutant, check_id: str) -> list[str]:
    return [reason for pattern, reason in mutant.catchers.items() if id_matches(pattern, check_id)]


def _judge(mutant: Mutant, run: CheckRun | None) -> Json:
    checks = run.result()["checks"] if run else []
    failed = {check["id"]: summary_of(check) for check in checks if check["outcome"] == "failed"}
    caught = [
        check for check, summary in failed.items() if any(re.search(why, summary) for why in _reasons(mutant, check))
    ]
    errors = [summary_of(check) for check in checks if check["outcome"] == "error"]
    error = (
        "" if caught else "no check that should catch it passes on this build" if not checks else "".join(errors[:1])
    )
    say(f"{mutant.name}: {'caught' if caught else 'not judged' if error else 'SURVIVED'}")
    return {
        "name": mutant.name,
        "promise": mutant.promise,
        "target": mutant.target,
        "caught_by": caught,
        "failed_otherwise": {check: summary for check, summary in failed.items() if check not in caught},
        "missed_by": [check["id"] for check in checks if check["id"] not in failed],
        "error": error,
    }
