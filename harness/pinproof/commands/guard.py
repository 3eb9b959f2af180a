"""How a command ends."""

import importlib.util
import io
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from pinproof.errors import UNVERIFIED, PinproofError
from pinproof.progress import never_silent
from pinproof.report.text import printable
from pinproof.signals import interrupt_on_termination
from pinproof.tuning import tune_process


def showing_progress() -> AbstractContextManager[None]:
    # A host that was set up from a small bundle may lack rich.
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and importlib.util.find_spec("rich"):
        from pinproof.bars import bars

        return bars()
    return never_silent()


def guarded(command: Callable[[], int]) -> int:
    """The command's exit status. Whatever ends it early is told in a line, and is never a success."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # an engine's text may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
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
