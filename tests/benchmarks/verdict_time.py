"""The five promises on one pin: against upstream's way of testing, and against the time inside the engines."""

import os
import re
import sys

from measuring import SMOLLM, timed_check

PROMISES = "--only=grammar,cache,mtp,rollback,fail_closed"


def seconds_by_case(report):
    """For each check that reached a verdict, its time. Its first probe model stands for it, as SmolLM2 is one model."""
    cases = {}
    for check in report["checks"]:
        if check["raw"] in ("passed", "failed"):
            cases.setdefault(re.sub(r"-(own|attention|hybrid|sliding|scripted)\b", "", check["id"]), check["seconds"])
    return cases


def main(runtime="docker"):
    options = ["--llama=9222", PROMISES, f"--runtime={runtime}"]
    timed_check(*options, "-k", "test_golden")  # warms the cache
    ours, wall, peak = timed_check(*options)
    cores = len(os.sched_getaffinity(0))
    inside = sum(check["engine_seconds"] for check in ours["checks"])
    print(f"five promises ({runtime}): {len(ours['checks'])} checks in {wall:.1f} s, exit {ours['exit_status']}")
    print(f"the share of {cores} workers' time that is spent inside the engines: {inside / wall / cores:.2f}")
    print(f"harness memory: {peak:.0f} MB", flush=True)

    theirs, their_wall, _ = timed_check(*options, f"--model={SMOLLM}", "--models=own", "--fresh-servers")
    fast, slow = seconds_by_case(ours), seconds_by_case(theirs)
    shared = fast.keys() & slow.keys()
    print(f"upstream's way: {len(slow)} checks reached a verdict in {their_wall:.0f} s, exit {theirs['exit_status']}")
    print(f"whole run: {their_wall / wall:.1f} times as fast")
    print(f"the {len(shared)} checks that both run: {sum(map(slow.get, shared)) / sum(map(fast.get, shared)):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
