"""A `check` that can be stopped at any moment: it reports as it goes, and the same command carries on."""

import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pinproof import reaper
from pinproof.commands.bisect import inputs_of
from pinproof.commands.spreading import cores
from pinproof.errors import BAD_INPUT, BadInput, CannotVerify
from pinproof.kinds import LLAMA, owner_of
from pinproof.outputs import clear_the_way
from pinproof.pins.cache import cache_root, digest, locked
from pinproof.pins.install import install
from pinproof.progress import say
from pinproof.report import terminal
from pinproof.report.files import publish, write_reports
from pinproof.report.sections import verdict_line
from pinproof.report.text import plural
from pinproof.spec import ReportFiles, Spec
from pinproof.targets.host import Host
from pinproof.verdicts.records import Report
from pinproof.verdicts.shards import joined_targets, joined_tolerances
from pinproof.verdicts.storage import read_report
from pinproof.verdicts.verdict import decide

_WHOLE = "report"
_REPORT_EVERY_SECONDS = 20
_MOST_WORKERS, _GPU_MIB_A_WORKER = 8, 8000  # each keeps up to ten servers, and each of those a context on the GPU
_BUILD_VARIABLES = ("CC", "CXX", "CUDACXX", "CUDAARCHS", "PINPROOF_CMAKE_ARGS")


def joined(attempts: list[Report]) -> Report:
    """The first attempt says what the run is made of, and the later ones add results. None undoes a failure."""
    results = [check for attempt in attempts for check in attempt.checks]
    checks = {check.id: check for check in (*results, *(each for each in results if each.seen == "failed"))}
    not_run = [each for each in attempts[0].not_run if each not in checks]
    for name in {target.name for attempt in attempts for target in attempt.targets}:
        builds = {(t.checksum, t.origin) for each in attempts for t in each.targets if t.name == name and t.checksum}
        if len(builds) > 1:
            raise CannotVerify(f"{name} is another build than before the interruption; pass --restart")
    return attempts[0].but(
        checks=list(checks.values()),
        not_run=not_run,
        partial=attempts[-1].partial or bool(not_run),
        missing=list(dict.fromkeys(gap for attempt in attempts for gap in attempt.missing)),
        targets=joined_targets([target for attempt in attempts for target in attempt.targets]),
        models=list({model.name: model for attempt in attempts for model in attempt.models}.values()),
        tolerances=joined_tolerances([each for attempt in attempts for each in attempt.tolerances]),
        seconds=round(sum(attempt.seconds for attempt in attempts), 2),
    )


def still_to_run(report: Report) -> tuple[str, ...]:
    """What could not be judged is run again, since the interruption may be its cause."""
    left = [*(check.id for check in report.checks if check.seen == "error"), *report.not_run]
    # Only a run that ends by itself shows that nothing went wrong at its end.
    return tuple(left or [min(report.checks, key=lambda check: check.seconds).id])


def share_of(report: Report, owner: str) -> Report | None:
    """The results on one pin, once they are all in."""

    def is_mine(target: str) -> bool:
        return owner_of(target) == owner

    checks = [check for check in report.checks if is_mine(check.target)]
    others = [f"[{target.name}{end}" for target in report.targets if not is_mine(target.name) for end in "-]"]
    if not checks or not all(any(mark in each for mark in others) for each in report.not_run):
        return None
    promises = [each for each in report.asked.promises if owner == LLAMA.name or each in {c.promise for c in checks}]
    parts = report.asked.parts if owner == LLAMA.name else []
    return report.but(
        targets=[target for target in report.targets if is_mine(target.name)],
        checks=checks,
        not_run=[],
        partial=False,
        asked=report.asked.but(targets=[owner], promises=promises, parts=parts),
    )


def run_resumably(spec: Spec, folder: Path, inputs: str, restart: bool = False) -> int:
    """`inputs` stands for all that results depend on beside the spec and the machine."""
    files = {name: _files(folder, name) for name in (_WHOLE, *spec.pins)}
    for each in files.values():
        clear_the_way(vars(each))
    with closing(Host(spec)) as host:  # with no device, nothing is compiled
        gpus = host.gpu_facts
    machine = os.uname().nodename, [[gpu.get(key) for key in ("uuid", "name", "driver_version")] for gpu in gpus]
    settings = [os.environ.get(name) for name in _BUILD_VARIABLES]
    name = f"work/run-{digest(inputs, machine, settings, *inputs_of(replace(spec, workers=None)))[:16]}"
    spec = replace(spec, workers=spec.workers or _workers(spec, gpus))
    state, told = cache_root() / name, set[str]()

    def report_so_far() -> Report | None:
        if not (attempts := _attempts(state)):
            return None
        report = joined(attempts)
        for owner in spec.pins:
            if share := share_of(report, owner):
                write_reports(verdict := decide(share), files[owner])
                if owner not in told:
                    say(f"{verdict_line(verdict)} ({files[owner].html})")
                    told.add(owner)
        write_reports(decide(report), files[_WHOLE])
        return report

    with locked(name):
        if restart:
            shutil.rmtree(state, ignore_errors=True)
        state.mkdir(parents=True, exist_ok=True)
        if before := report_so_far():
            spec = replace(spec, check_ids=still_to_run(before))
            say(f"resuming: {plural(len(spec.check_ids or ()), 'check')} still to run")
            told.clear()
        # Alone, it has every core. ik is then compiled while llama.cpp is checked.
        with suppress(CannotVerify):  # the checks report that
            if LLAMA.name in spec.pins:
                install(spec.pins[LLAMA.name], spec.device.name)
        status = _attempt(spec, state, report_so_far)
        if status == BAD_INPUT:
            raise BadInput("the run stopped, for the reason above")
        if not (report := report_so_far()):
            raise CannotVerify("the run ended before any check had a result")
        if report.partial:
            say("the same command carries on from here")
        else:
            shutil.rmtree(state)
    verdict = decide(report)
    publish(f"{terminal.check_text(verdict)}\nreports: {folder}", verdict, files[_WHOLE])
    return verdict.status


def _files(folder: Path, name: str) -> ReportFiles:
    return ReportFiles(*(str(folder / f"{name}.{ending}") for ending in ("json", "xml", "md", "html")))


def _workers(spec: Spec, gpus: list[dict[str, str]]) -> str | None:
    """Only for the probes: a user's model may not fit twice."""
    count = min(cores() // 2, _MOST_WORKERS)
    if spec.device.is_gpu:
        memory = sum(int(size.group()) for gpu in gpus if (size := re.match(r"\d+", gpu.get("memory.total", ""))))
        count = min(count, memory // _GPU_MIB_A_WORKER)
    return str(count) if count > 1 and not (spec.model or spec.line or "bench" in spec.only) else None


def _attempts(state: Path) -> list[Report]:
    """One that has no result does not know what the run is made of."""
    return [report for path in sorted(state.glob("attempt-*.json")) if (report := read_report(path)).checks]


def _attempt(spec: Spec, state: Path, on_progress: Callable[[], object]) -> int:
    """The child saves its report every few seconds, so even SIGKILL loses little."""
    path, handed = state / f"attempt-{len(list(state.glob('attempt-*.json'))):04}.json", state / "spec"
    handed.write_bytes(pickle.dumps(replace(spec, reports=ReportFiles(json=str(path)))))
    process = reaper.spawn([sys.executable, "-P", "-m", "pinproof.commands.child", handed], stdout=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_REPORT_EVERY_SECONDS)
            on_progress()
    except KeyboardInterrupt:
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
    finally:
        reaper.stop(process)
    return process.returncode
