"""The program of a child run: `check` on the spec that its parent has left in a file."""

import pickle
import sys
from pathlib import Path

from pinproof.commands.guard import guarded
from pinproof.commands.runs.in_pytest import check

if __name__ == "__main__":
    sys.exit(guarded(lambda: check(pickle.loads(Path(sys.argv[1]).read_bytes()))))
