"""Progress: bars on a terminal, lines in a pipe. Both go to the real stderr, which pytest does not capture."""

import json
import os
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Self

from pinproof.system.outlet import cleared, cleared_json

# Names the socket of the process that draws the bars, for child runs and xdist workers.
DISPLAY_VARIABLE = "_PINPROOF_DISPLAY"
LONGEST_SILENCE = 25


@dataclass(frozen=True)
class Event:
    text: str
    job: str = ""  # the id of a bar; without one, `text` is a line
    done: float = 0
    total: float = 0
    ended: bool = False


class _Lines:
    """What this process last said, and what it would say if it had to."""

    written = time.monotonic()
    doing = "working"


def _displayed(event: Event) -> bool:
    if name := os.environ.get(DISPLAY_VARIABLE):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as display:
            display.settimeout(1)
            return bool(display.sendto(json.dumps(cleared_json(asdict(event))).encode(), name))
    return False


def write_line(line: str) -> None:
    _Lines.written = time.monotonic()
    if sys.__stderr__ and not _displayed(Event(line)):
        with suppress(OSError, ValueError):
            sys.__stderr__.write(f"{cleared(line)}\n")
            sys.__stderr__.flush()


def working_on(task: str) -> None:
    """Names the task in the lines that break a long silence."""
    _Lines.doing = task


def say(message: str) -> None:
    working_on(message)
    write_line(f"pinproof: {message}")


class Ticker:
    """Reports on a long job: as a bar, or else in at most one line every few seconds."""

    def __init__(self, job: str, interval: float = 15, *, announced: bool = True) -> None:
        self._job, self._interval, self._id = job, interval, uuid.uuid4().hex
        self._last = time.monotonic()
        working_on(job)
        if announced and not _displayed(Event(job, self._id)):
            say(job)

    def update(self, state: str, done: float = 0, total: float = 0) -> None:
        working_on(text := f"{self._job}: {state}")
        on_display = DISPLAY_VARIABLE in os.environ
        if time.monotonic() - self._last >= (0.1 if on_display else self._interval):
            self._last = time.monotonic()
            if not _displayed(Event(text, self._id, done, total)):
                say(text)

    def close(self) -> None:
        _displayed(Event(self._job, self._id, ended=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def never_silent(seconds: float = LONGEST_SILENCE) -> Iterator[None]:
    """CI systems take a silent job for a dead one."""
    ended, began = threading.Event(), time.monotonic()
    _Lines.written = began

    def beat() -> None:
        while not ended.wait(max(_Lines.written + seconds - time.monotonic(), 0)):
            if time.monotonic() - _Lines.written >= seconds:
                write_line(f"pinproof: after {time.monotonic() - began:.0f} s, still at: {_Lines.doing}")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
