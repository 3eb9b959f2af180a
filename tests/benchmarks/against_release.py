"""This checkout in turns with an earlier one: `against_release.py diff|promises PYTHON [REPEATS]`.

PYTHON is that of an environment in which the earlier commit is installed.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = {
    "promises": ["check", "--llama=9222", "--only=grammar,cache,mtp,rollback,fail_closed", "--runtime=docker"],
    "diff": ["diff", "8646", "9222", "--runtime=docker", "--rerun"],
}


def timed(python, words, statuses=(0, 1)):
    """The seconds until the end and until the first regression is printed, and the checks that regressed."""
    with tempfile.TemporaryDirectory() as folder:
        command, began, first = [python, "-m", "pinproof", *words, "--json=report.json"], time.perf_counter(), None
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr:
                print(f"{(now := time.perf_counter() - began):6.0f} {line}", end="", file=sys.stderr, flush=True)
                first = first or (now if line.startswith("pinproof: regressed: ") else None)
        assert run.returncode in statuses, f"{python} exits {run.returncode}"
        whole, report = time.perf_counter() - began, json.loads(Path(folder, "report.json").read_text())
        return whole, first or whole, {check["id"] for check in report.get("regressed", ())}


def main(name, other, repeats="1"):
    pythons = other, sys.executable
    for python in pythons:
        timed(python, [*RUNS[name], "-k", "test_golden"], statuses=(0, 1, 3))  # warms the cache
    rounds = [[timed(python, RUNS[name]) for python in pythons] for _ in range(int(repeats))]
    theirs, ours = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
    print(f"{name}: {theirs:.0f} s there, and {ours:.0f} s here ({ours / theirs:.2f})")
    if name == "diff":
        first = statistics.median(each[1][1] for each in rounds)
        print(f"first confirmed regression: {first:.0f} s ({first / theirs:.2f})")
        print("regressed there and not here:", sorted(rounds[0][0][2] - rounds[0][1][2]))


if __name__ == "__main__":
    main(*sys.argv[1:])
