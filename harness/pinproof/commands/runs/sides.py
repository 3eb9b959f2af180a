"""Runs the two sides of a comparison, at once where they can share the machine."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from pinproof.commands.runs.check_run import CheckRun
from pinproof.commands.runs.spreading import cores, needs_one_core, spread
from pinproof.config.spec import Baseline, Spec
from pinproof.errors import CannotVerify
from pinproof.results.records import Report, TargetFacts
from pinproof.system.progress import working_on

Side = Spec | Report  # one to run, or one that was
Watcher = Callable[[Report, Report], None]  # is given OLD's report, and NEW's so far
NOTHING = Report(targets=[], checks=[])


def no_checks(spec: Spec, partial: bool = False) -> Report:
    targets = [TargetFacts(name=name, pin=str(pin), runtime="none") for name, pin in spec.pins.items()]
    return Report(targets=targets, checks=[], partial=partial)


def judged_by(spec: Spec, old: Report) -> Spec:
    if spec.baseline.is_fixed:
        return spec
    replies = {check.id: check.evidence["greedy"] for check in old.checks if "greedy" in check.evidence}
    return replace(spec, baseline=Baseline(old.used_tolerances, replies, {each.name: each.pin for each in old.targets}))


def run_sides(old: Side, new: Side, watch: Watcher | None = None) -> tuple[Report, Report]:
    """After an interruption both reports are partial."""
    sides, reports, interrupted = [old, new], list[Report](), False
    with ExitStack() as stack:
        # Runs on probes need nothing of OLD's results.
        together = cores() > 1 and all(isinstance(side, Spec) and needs_one_core(side) for side in sides)
        specs = {index: side for index, side in enumerate(sides) if together and isinstance(side, Spec)}
        share = cores() if isinstance(old, Spec) and old.spares else cores() // 2
        runs = {index: stack.enter_context(CheckRun(spread(spec, share))) for index, spec in specs.items()}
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
                    while watch and reports and not interrupted and runs[index].wait(1) is None:
                        if so_far := runs[index].so_far():
                            watch(reports[0], so_far)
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
