"""`pinproof check` in a child process. Commands that need several runs go through here."""

import argparse
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pinproof import reaper
from pinproof.errors import BAD_INPUT, BadInput, CannotVerify
from pinproof.pins.install import check_kind
from pinproof.pins.pin import Pin
from pinproof.report.results import Json, load_report
from pinproof.session import options
from pinproof.session.stage import Stage


def run_flags(values: argparse.Namespace, skip: tuple[str, ...] = ()) -> list[str]:
    """The options that a command passes on to its runs."""
    short = [
        word
        for name in "kn"
        if f"-{name}" not in skip and getattr(values, name, None)
        for word in (f"-{name}", getattr(values, name))
    ]
    return [*options.as_flags(values, options.COMMON_OPTIONS, skip=skip), *short]


def target_of(values: argparse.Namespace, *pins: Pin) -> str:
    target = values.target or ("ik" if any(pin.kind == "crate" for pin in pins) else "llama")
    for pin in pins:
        check_kind(target, pin)
    return str(target)


def stage_for(values: argparse.Namespace, **overrides: Any) -> Stage:
    """Targets to use in this process, as `check` would make them from the same options."""
    table = options.TARGET_OPTIONS | options.COMMON_OPTIONS | options.CHECK_OPTIONS
    defaults = {options.destination(flag): spec.get("default") for flag, spec in table.items()}
    return Stage(options.make_plan(argparse.Namespace(**defaults | vars(values) | overrides)))


class CheckRun:
    def __init__(self, flags: Sequence[str], checks: Sequence[str] | None = None, quiet: bool = False) -> None:
        """With `checks`, only those ids run. A quiet run shows its downloads and builds, but not its results."""
        self._folder = tempfile.TemporaryDirectory(prefix="pinproof-")
        reaper.watch("folder", self._folder.name)
        self._path, listing = Path(self._folder.name, "report.json"), Path(self._folder.name, "checks.txt")
        if checks is not None:
            listing.write_text("\n".join(checks), encoding="utf-8")
            flags = [*flags, f"--checks-from={listing}"]
        command = [sys.executable, "-P", "-m", "pinproof", "check", *flags, f"--json={self._path}"]
        command += ["--quiet"] if quiet else []
        self._process = reaper.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace")
        self._said: list[str] = []
        self._reader = threading.Thread(target=self._relay_progress, daemon=True)
        self._reader.start()

    def _relay_progress(self) -> None:
        for line in self._process.stderr or ():
            self._said = [*self._said[-20:], line]
            print(line, end="", file=sys.stderr, flush=True)

    def interrupt(self) -> None:
        """The run then ends with a partial report."""
        self._process.send_signal(signal.SIGTERM)

    def result(self) -> Json:
        assert self._process.stdout
        self._process.stdout.read()
        status = self._process.wait()
        self._reader.join(5)
        if status != BAD_INPUT and self._path.exists():
            return load_report(self._path)
        kind = BadInput if status == BAD_INPUT else CannotVerify
        raise kind("the run stopped, for the reason above" if self._said else f"the run ended with exit code {status}")

    def __enter__(self) -> "CheckRun":
        return self

    def __exit__(self, *_: object) -> None:
        reaper.stop(self._process)
        with suppress(OSError):
            self._folder.cleanup()
        reaper.forget("folder", self._folder.name)


def run_check(flags: Sequence[str], checks: Sequence[str] | None = None) -> Json:
    with CheckRun(flags, checks, quiet=True) as run:
        return run.result()
