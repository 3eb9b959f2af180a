"""How often the speed gate flags a build that is slower by some percent; 0 is a build against itself."""

import sys
import time
from contextlib import ExitStack

from measuring import staged

from pinproof.commands.runs.gate.timing import timed_cases
from pinproof.servers.faults.mutant import Mutant

SECONDS_A_WORKLOAD = 6  # as in the quick profile


def slowed_by(share):
    """Holds each reply of llama-server back for a share of the time that it took."""

    def middleware(request, forward):
        began = time.perf_counter()
        response = forward(request)
        time.sleep(share * (time.perf_counter() - began))
        return response

    return Mutant("slower", "bench", "llama", {}, middleware=lambda: middleware)


def flagged(share):
    """The whole gate, on new servers. Both sides stand behind a relay, so that only the delay differs."""
    with ExitStack() as exits:
        old, new = staged(exits), staged(exits)
        old.host.mutant, new.host.mutant = slowed_by(0), slowed_by(share)
        return [case.name for case in timed_cases(old.targets, new.targets, SECONDS_A_WORKLOAD) if case.slower]


def main(percent, tries="20"):
    results = [flagged(int(percent) / 100) for _ in range(int(tries))]
    counts = " ".join(str(len(names)) for names in results)
    print(f"{percent}% slower: flagged in {sum(map(bool, results))} of {tries} tries (workloads: {counts})")


if __name__ == "__main__":
    main(*sys.argv[1:])
