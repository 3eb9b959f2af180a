"""A call into a hung device cannot be interrupted, so the process ends, and its clients get an error at once."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

DEVICE_HUNG = 70


class Watchdog:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._since = time.monotonic()
        try:
            yield
        finally:
            self._since = None

    def progress(self) -> None:
        self._since = self._since and time.monotonic()

    def _watch(self) -> None:
        while (since := self._since) is None or time.monotonic() - since < self._seconds:
            time.sleep(min(self._seconds / 4, 1))
        print(f"the device has not finished a batch in {self._seconds:g} s", file=sys.stderr, flush=True)
        os._exit(DEVICE_HUNG)
