"""A `check` that can be stopped at any moment: it reports as it goes, and the same command carries on."""

import os
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pinproof.commands.runs.check_run import CheckRun
from pinproof.commands.runs.spreading import cores
from pinproof.commands.runs.store import Store
from pinproof.config.spec import ReportFiles, Spec
from pinproof.config.targets import LLAMA, owner_of
from pinproof.errors import BAD_INPUT, UNVERIFIED, BadInput, CannotVerify
from pinproof.results.records import Report
from pinproof.results.report import terminal
from pinproof.results.report.files import publish, write_reports
from pinproof.results.report.summary import verdict_line
from pinproof.results.shards import joined_models, joined_targets, joined_tolerances
from pinproof.results.verdict import decide
from pinproof.servers.targets.host import Host
from pinproof.system.cache import locked
from pinproof.system.outputs import EarlierReports, require_writable
from pinproof.system.progress import say
from pinproof.system.text import plural

_WHOLE = "report"
_REPORT_EVERY_SECONDS = 20
_MOST_WORKERS, _GPU_MIB_A_WORKER = 8, 8000  # each keeps up to ten servers, and each of those a context on the GPU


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
        models=joined_models([model for attempt in attempts for model in attempt.models]),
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
        require_writable(vars(each))
        EarlierReports(vars(each)).discard()
    with closing(Host(spec)) as host:  # with no device, nothing is compiled
        gpus = host.gpu_facts
    machine = os.uname().nodename, [[gpu.get(key) for key in ("uuid", "name", "driver_version")] for gpu in gpus]
    store, told = Store(spec, "bundle", inputs, machine, spec.known), set[str]()
    spec = replace(spec, workers=spec.workers or _workers(spec, gpus))

    def report_so_far() -> Report | None:
        # An attempt that has no result does not know what the run is made of.
        if not (attempts := [each for each in map(store.recall, store.names()) if each and each.checks]):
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

    with locked(store.name):
        if restart:
            store.forget()
        if before := report_so_far():
            spec = replace(spec, check_ids=still_to_run(before))
            say(f"resuming: {plural(len(spec.check_ids or ()), 'check')} still to run")
            told.clear()
        # Alone, it has every core. ik is then compiled while llama.cpp is checked.
        with suppress(CannotVerify):  # the checks report that
            if LLAMA.name in spec.pins:
                spec.pins[LLAMA.name].install(spec.device.name)
        status = _attempt(spec, store, report_so_far)
        if status == BAD_INPUT:
            raise BadInput("the run stopped, for the reason above")
        if not (report := report_so_far()):
            raise CannotVerify("the run ended before any check had a result")
        if report.partial:
            say("the same command carries on from here")
        else:
            store.forget()
    verdict = decide(report)
    publish(f"{terminal.verdict_text(verdict, spec.verbose)}\nreports: {folder}", verdict, files[_WHOLE])
    return verdict.status


def _files(folder: Path, name: str) -> ReportFiles:
    return ReportFiles(*(str(folder / f"{name}.{ending}") for ending in ("json", "xml", "md", "html")))


def _workers(spec: Spec, gpus: list[dict[str, str]]) -> str | None:
    """Only for the probes: a user's model may not fit twice."""
    count = min(cores() // 2, _MOST_WORKERS)
    if spec.device.is_gpu:
        memory = sum(int(size.group()) for gpu in gpus if (size := re.match(r"\d+", gpu.get("memory.total", ""))))
        count = min(count, memory // _GPU_MIB_A_WORKER)
    return str(count) if count > 1 and not (spec.model or spec.lines or "bench" in spec.only) else None


def _attempt(spec: Spec, store: Store, on_progress: Callable[[], object]) -> int:
    """The child saves its report every few seconds, so even SIGKILL loses little."""
    with CheckRun(spec, store.path(f"attempt-{len(store.names()):04}")) as run:
        try:
            while (status := run.wait(_REPORT_EVERY_SECONDS)) is None:
                on_progress()
            return status
        except KeyboardInterrupt:
            run.interrupt()
            return run.wait(30) or UNVERIFIED
