"""How often the gate flags a planted leak, a planted rise of 20% in memory, and a build against itself."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from measuring import staged

from pinproof.commands.runs.gate.timing import gate_cases
from pinproof.servers.faults.mutant import Mutant

# Preloaded into llama-server, it takes memory at the start and loses some at each connection.
PLANT = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
void *volatile lost;
static void lose(const char *name) { long size = atol(getenv(name)); if (size) memset(lost = malloc(size), 1, size); }
__attribute__((constructor)) static void start(void) { lose("RISE"); }
int accept4(int from, void *address, void *size, int flags) {
    lose("LEAK");
    return ((int (*)(int, void *, void *, int))dlsym(RTLD_NEXT, "accept4"))(from, address, size, flags);
}
"""
COSTS = ("llama peak memory", "llama memory growth", "llama time to ready")


def cases(library, rise=0, leak=0):
    def relaunch(command):
        planted = {"LD_PRELOAD": str(library), "RISE": str(int(rise)), "LEAK": str(leak)}
        return replace(command, environment={**command.environment, **planted})

    with ExitStack() as exits:
        old, new = staged(exits), staged(exits)
        new.host.mutant = Mutant("planted", "bench", "llama", {}, relaunch=relaunch)
        return {case.name: case for case in gate_cases(old.targets, new.targets, 6, COSTS.__contains__)}


def main(tries="20"):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "plant.so")
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-ldl", "-o", library], input=PLANT, text=True, check=True
        )
        peak = cases(library)[COSTS[0]].old
        series = {
            "a build against itself": ({}, COSTS),
            f"a rise of 20% over {peak:g} MiB": ({"rise": 0.2 * peak * 2**20}, COSTS[:1]),
            "a leak of 8 KiB a request": ({"leak": 8 << 10}, COSTS[1:2]),
        }
        for title, (planted, names) in series.items():
            runs = (cases(library, **planted) for _ in range(int(tries)))
            flagged = sum(any(found[name].slower for name in names) for found in runs)
            print(f"{title}: flagged in {flagged} of {tries}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
