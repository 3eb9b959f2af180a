"""This checkout in turns with another, such as one of commit 3330cd3: `against_release.py CHECKOUT [REPEATS]`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROMISES = ["check", "--llama=9222", "--only=grammar,cache,mtp,rollback,fail_closed", "--runtime=docker"]
DIFF = ["diff", "7327", "9222", "--runtime=docker"]
HERE = Path(__file__).resolve().parents[2]


def seconds(checkout, words):
    with tempfile.TemporaryDirectory() as folder:
        variables, began = os.environ | {"PYTHONPATH": f"{checkout}/harness"}, time.perf_counter()
        command = [sys.executable, "-m", "pinproof", *words]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return time.perf_counter() - began


def main(other, repeats="1"):
    other = Path(other).resolve()
    for checkout in (other, HERE):
        seconds(checkout, [*DIFF, "--only=rollback"])  # warms the cache
    turns = {
        "five promises": (3, [(other, PROMISES), (HERE, PROMISES)]),
        "diff, and again with OLD kept": (1, [(other, DIFF), (HERE, [*DIFF, "--rerun"]), (HERE, DIFF)]),
    }
    for title, (times, runs) in turns.items():
        rounds = [[seconds(*run) for run in runs] for _ in range(times * int(repeats))]
        theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{title}: {theirs:.0f} s there;",
            ", ".join(f"{each:.0f} s ({each / theirs:.2f})" for each in ours),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
