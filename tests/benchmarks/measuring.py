"""What the benchmarks of pinproof itself share. docs/speed.md has their figures."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from pinproof.config.options import Options
from pinproof.config.resolve import resolve
from pinproof.servers.targets.resources import Resources

SMOLLM = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def harness_bytes(run):
    """Of pinproof and its workers together, with shared pages counted once. Subjects run in a Python of their own."""
    ours = (each for each in (run, *run.children(recursive=True)) if each.exe() == run.exe())
    return sum(each.memory_full_info().pss for each in ours)


def timed_check(*options):
    """The report, the wall time in seconds, and the harness's peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pinproof", "check", "--quiet", "--json=report.json", *map(str, options)]
        began, peak = time.perf_counter(), 0
        run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, harness_bytes(run))
            with suppress(psutil.TimeoutExpired):
                run.wait(0.5)
        return json.loads(Path(folder, "report.json").read_text()), time.perf_counter() - began, peak / 1e6


def staged(exits, **options):
    spec = resolve(Options(**{"llama": "9222", "runtime": "process"} | options))
    return exits.enter_context(closing(Resources(spec)))
