"""Progress lines. They go to the real stderr, so that they show while pytest captures output."""

import sys
import time
from contextlib import suppress


def say(message: str) -> None:
    if sys.__stderr__:
        with suppress(OSError, ValueError):
            sys.__stderr__.write(f"pinproof: {message}\n")
            sys.__stderr__.flush()


class Ticker:
    """Reports on a long job, at most one line every few seconds."""

    def __init__(self, job: str, interval: float = 15) -> None:
        self._job, self._interval = job, interval
        self._last = time.monotonic()
        say(job)

    def update(self, state: str) -> None:
        if time.monotonic() - self._last >= self._interval:
            self._last = time.monotonic()
            say(f"{self._job}: {state}")
