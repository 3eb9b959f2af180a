"""How a command ends."""

import importlib.util
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from pinproof.errors import UNVERIFIED, PinproofError
from pinproof.system import outlet
from pinproof.system.progress import never_silent
from pinproof.system.signals import interrupt_on_termination
from pinproof.system.text import printable
from pinproof.system.tuning import tune_process


def showing_progress() -> AbstractContextManager[None]:
    # A host that was set up from a small bundle may lack rich.
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and importlib.util.find_spec("rich"):
        from pinproof.system.bars import bars

        return bars()
    return never_silent()


def guarded(command: Callable[[], int]) -> int:
    """The command's exit status. Whatever ends it early is told in a line, and is never a success."""
    outlet.take_the_terminal()
    tune_process()
    try:
        interrupt_on_termination()
        return int(command())
    except PinproofError as error:
        print(f"pinproof: {printable(error)}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("pinproof: interrupted", file=sys.stderr)
    except OSError as error:
        print(f"pinproof: {error}", file=sys.stderr)
    return UNVERIFIED
