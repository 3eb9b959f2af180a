"""`pinproof check` in a child process. Commands that need several runs go through here."""

import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinproof.builds.pin import Pin
from pinproof.builds.pins import pin_for
from pinproof.config.spec import ReportFiles, Spec
from pinproof.config.targets import LLAMA
from pinproof.errors import BAD_INPUT, BadInput, CannotVerify, PinproofError
from pinproof.results.records import Report
from pinproof.results.storage import read_report
from pinproof.system import reaper
from pinproof.system.progress import write_line


def target_of(named: str | None, *pins: Pin) -> str:
    """The target that --target names, or else the one that alone takes such a pin."""
    target = named or next((pin.targets[0] for pin in pins if LLAMA.name not in pin.targets), LLAMA.name)
    for pin in pins:
        pin_for(target, pin)
    return target


class CheckRun:
    def __init__(self, spec: Spec, path: Path | None = None) -> None:
        """It shows its downloads and builds. It shows its results only if it is given a `path` to keep them at."""
        self._folder = tempfile.TemporaryDirectory(prefix="pinproof-")
        reaper.watch("folder", self._folder.name)
        self._path, handed = path or Path(self._folder.name, "report.json"), Path(self._folder.name, "spec")
        child = replace(spec, quiet=not path, is_child=True, reports=ReportFiles(json=str(self._path)))
        handed.write_bytes(pickle.dumps(child))
        command = [sys.executable, "-P", "-m", "pinproof.commands.runs.child", handed]
        self._process = reaper.spawn(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace")
        self._has_spoken, self._seen = False, 0
        self._reader = threading.Thread(target=self._relay_progress, daemon=True)
        self._reader.start()

    def _relay_progress(self) -> None:
        for line in self._process.stderr or ():
            self._has_spoken = True
            write_line(line.rstrip("\n"))

    def interrupt(self) -> None:
        """The run then ends with a partial report."""
        self._process.send_signal(signal.SIGTERM)

    def wait(self, seconds: float) -> int | None:
        """Its exit status, if it ends in that time."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(seconds)
            self._reader.join(5)
            return status
        return None

    def so_far(self) -> Report | None:
        """What it has saved since this was last asked."""
        with suppress(OSError, PinproofError):
            if (saved := self._path.stat().st_mtime_ns) != self._seen:
                self._seen = saved
                return read_report(self._path)
        return None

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
