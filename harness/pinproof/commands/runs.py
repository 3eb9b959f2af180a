"""`pinproof check` in a child process. Commands that need several runs go through here."""

import argparse
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinproof import reaper
from pinproof.errors import BAD_INPUT, BadInput, CannotVerify
from pinproof.kinds import KINDS, LLAMA
from pinproof.pins.install import check_kind
from pinproof.pins.pin import Pin
from pinproof.progress import write_line
from pinproof.session.stage import Stage
from pinproof.spec import ReportFiles, Spec
from pinproof.spec.options import Options
from pinproof.spec.resolve import resolve
from pinproof.targets.resources import Resources
from pinproof.verdicts.records import Report
from pinproof.verdicts.storage import read_report


def target_of(named: str | None, *pins: Pin) -> str:
    """The target that --target names, or else the one that alone takes such a pin."""
    takers = ([kind.name for kind in KINDS.values() if pin.kind in kind.pins] for pin in pins)
    target = named or next((names[0] for names in takers if len(names) == 1 and LLAMA.name not in names), LLAMA.name)
    for pin in pins:
        check_kind(target, pin)
    return target


def stage_for(values: argparse.Namespace, **overrides: Any) -> Stage:
    """Targets to use in this process, as `check` would make them from the same options."""
    return Stage(Resources(resolve(Options.among(vars(values) | overrides))))


class CheckRun:
    def __init__(self, spec: Spec) -> None:
        """It shows its downloads and builds, but not its results."""
        self._folder = tempfile.TemporaryDirectory(prefix="pinproof-")
        reaper.watch("folder", self._folder.name)
        self._path, handed = Path(self._folder.name, "report.json"), Path(self._folder.name, "spec")
        handed.write_bytes(pickle.dumps(replace(spec, quiet=True, reports=ReportFiles(json=str(self._path)))))
        command = [sys.executable, "-P", "-m", "pinproof.commands.child", handed]
        self._process = reaper.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace")
        self._has_spoken = False
        self._reader = threading.Thread(target=self._relay_progress, daemon=True)
        self._reader.start()

    def _relay_progress(self) -> None:
        for line in self._process.stderr or ():
            self._has_spoken = True
            write_line(line.rstrip("\n"))

    def interrupt(self) -> None:
        """The run then ends with a partial report."""
        self._process.send_signal(signal.SIGTERM)

    def result(self) -> Report:
        status = self._process.wait()
        self._reader.join(5)
        if status != BAD_INPUT and self._path.exists():
            return read_report(self._path)
        kind = BadInput if status == BAD_INPUT else CannotVerify
        raise kind(
            "the run stopped, for the reason above" if self._has_spoken else f"the run ended with exit code {status}"
        )

    def __enter__(self) -> "CheckRun":
        return self

    def __exit__(self, *_: object) -> None:
        reaper.stop(self._process)
        with suppress(OSError):
            self._folder.cleanup()
        reaper.forget("folder", self._folder.name)


def run_check(spec: Spec) -> Report:
    with CheckRun(spec) as run:
        return run.result()
