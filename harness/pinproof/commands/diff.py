"""`pinproof diff`: the same checks on two sets of pins, and what differs."""

import argparse
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from pinproof import resources
from pinproof.commands import launch_line
from pinproof.commands.runs import CheckRun, run_flags, stage_for, target_of
from pinproof.config import find_pins, load_pins
from pinproof.errors import BadInput, CannotVerify, PinproofError
from pinproof.files import user_path
from pinproof.pins.install import PIN_KINDS
from pinproof.pins.pin import Pin, parse_pin
from pinproof.pins.source import commit_of, git
from pinproof.report import terminal
from pinproof.report.changes import compare_reports, conclude_diff
from pinproof.report.files import publish
from pinproof.report.results import Json, conclude, header, load_report
from pinproof.session.options import parse_promises
from pinproof.speed.gate import run_gate
from pinproof.targets.engine import Engine

Side = dict[str, Pin] | Path  # pins by target, or a saved report
_SECONDS_A_WORKLOAD = {"quick": 6, "thorough": 30}


def run(values: argparse.Namespace) -> int:
    sides = _changed_since(values) if values.base else _named(values)
    only = parse_promises(values.only)
    line = values.server_args or load_pins(find_pins(values.pins), values.device).settings.get("server_args")
    flags = launch_line.parse_line(line) if line else None
    pins = [side for side in sides if isinstance(side, dict)]
    if len(pins) < 2 and (values.server_args or "bench" in only):
        raise BadInput("--server-args and the speed gate need two pins: a saved report cannot be started")
    timed = len(pins) == 2 and not values.no_speed and ("bench" in only or not (only or values.k))
    if only == ["bench"] and not timed:
        raise BadInput("--only bench and --no-speed leave nothing to do")

    checked = [name for name in only if name != "bench"]
    diff = compare_reports(*(map(_no_checks, pins) if only and not checked else _reports(values, sides, checked)))
    if only and not checked:
        diff["reasons"] = []
    if len(pins) == 2 and (timed or flags) and not any(diff[side].get("partial") for side in ("old", "new")):
        _side_by_side(values, pins, diff, flags, timed)
    diff = conclude_diff(diff)
    publish(terminal.diff_text(diff), diff, values)
    return int(diff["exit_status"])


def _named(values: argparse.Namespace) -> list[Side]:
    if not (values.old and values.new):
        raise BadInput("diff takes OLD and NEW, each a pin or a saved JSON report; or --base GIT_REF")

    def is_report(word: str) -> bool:
        return not re.match(r"[bB]?\d+$|[a-z]+:", word.strip()) and (word.endswith(".json") or user_path(word).exists())

    pins = {word: parse_pin(word) for word in (values.old, values.new) if not is_report(word)}
    target = target_of(values, *pins.values())
    return [{target: pins[word]} if word in pins else user_path(word) for word in (values.old, values.new)]


def _changed_since(values: argparse.Namespace) -> list[Side]:
    path = find_pins(values.pins)
    if values.old:
        raise BadInput("diff takes OLD and NEW, or --base, not both")
    if path == resources.PINS and path != user_path("pins.toml") and not values.pins:
        raise BadInput("--base compares pins.toml, and this folder has none; `pinproof init` writes one")
    new = load_pins(path, values.device).pins
    commit = commit_of(path.parent, values.base)
    # From where the branch left the base, whose own later bumps are not its doing. A shallow clone cannot tell.
    with suppress(BadInput):
        commit = git(path.parent, "merge-base", commit, "HEAD").strip()
    old = load_pins(path, values.device, revision=commit).pins
    changed = [name for name in new if name in old and old[name] != new[name]]
    if not changed:
        raise CannotVerify(f"no pin of {path.name} has changed since {values.base}, so there is nothing to compare")
    return [{name: pins[name] for name in changed} for pins in (old, new)]


def _no_checks(pins: dict[str, Pin]) -> Json:
    targets = [{"name": name, "pin": str(pin), "runtime": "none"} for name, pin in pins.items()]
    return conclude(header("check") | {"targets": targets, "checks": []})


def _reports(values: argparse.Namespace, sides: list[Side], promises: list[str]) -> list[Json]:
    flags = [
        *run_flags(values, skip=("--only", "--artifacts")),
        *([f"--only={','.join(promises)}"] if promises else []),
    ]
    # Given by name, so that a known failure's reproduction is saved too: here it may be the regression.
    artifacts = f"--artifacts={values.artifacts or '.pinproof'}"
    reports = {index: load_report(side) for index, side in enumerate(sides) if isinstance(side, Path)}
    waiting = {index: side for index, side in enumerate(sides) if isinstance(side, dict)}
    attached = any(pin.kind == "url" for side in waiting.values() for pin in side.values())
    together = values.device == "cpu" and not (values.model or attached) and len(os.sched_getaffinity(0)) > 1
    interrupted = False
    with ExitStack() as stack:

        def start(index: int) -> CheckRun:
            pins = [f"--{name}={pin}" for name, pin in waiting[index].items()]
            saved = [artifacts] if index or values.artifacts else []
            return stack.enter_context(CheckRun([*pins, *flags, *saved], quiet=True))

        runs = {index: start(index) for index in waiting if together}
        for index in waiting:
            if index not in runs and not interrupted:
                runs[index] = start(index)
            while index not in reports:
                try:
                    reports[index] = runs[index].result()
                except KeyboardInterrupt:
                    interrupted = True
                    for each in runs.values():
                        each.interrupt()
                except (KeyError, CannotVerify):
                    if not interrupted:
                        raise
                    reports[index] = _no_checks(waiting[index]) | {"partial": True}
    return [reports[0], reports[1]]


def _side_by_side(
    values: argparse.Namespace, pins: list[dict[str, Pin]], diff: Json, flags: list[str] | None, timed: bool
) -> None:
    with ExitStack() as stack:
        try:
            old, new = stages = [stage_for(values, **{name: side.get(name) for name in PIN_KINDS}) for side in pins]
            for stage in stages:
                stack.callback(stage.context.close)
            engines = [each for stage in stages for each in stage.targets.values() if isinstance(each, Engine)]
            if flags and len(engines) >= 2 and not any(engine.attached for engine in engines):
                ends = {"old": engines[0], "new": engines[len(engines) // 2]}
                diff["server_args"] = {side: launch_line.try_line(engine, flags) for side, engine in ends.items()}
            elif values.server_args:
                diff["reasons"].append(
                    "--server-args was not tried: it needs two llama-server builds that can be started"
                )
            if timed:
                diff["speed"] = []
                diff["speed"].extend(run_gate(old.targets, new.targets, _SECONDS_A_WORKLOAD[values.profile]))
                if all("skipped" in case for case in diff["speed"]):
                    diff["reasons"].append("the speed gate had no workload that runs on both sides")
        except KeyboardInterrupt:
            diff["reasons"].append("the run was interrupted")
            diff["partial"] = True
        except BadInput:
            raise
        except PinproofError as error:
            diff["reasons"].append(str(error).splitlines()[0])
