"""Draws the progress of this process, and of all that it starts, on a terminal."""

import io
import json
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from tempfile import TemporaryDirectory
from unittest import mock

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from pinproof.system.progress import DISPLAY_VARIABLE, Event

_LARGEST_EVENT, _LONGEST_ADDRESS = 1 << 18, 107


class _Bars:
    def __init__(self) -> None:
        columns = BarColumn(20), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
        self._progress = Progress(
            *columns,
            console=Console(file=sys.__stderr__),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
            speed_estimate_period=600,
        )
        self._tasks: dict[str, TaskID] = {}

    def show(self, event: Event) -> None:
        progress = self._progress
        if not event.job:
            progress.console.print(event.text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif not event.ended:
            if event.job not in self._tasks:
                self._tasks[event.job] = progress.add_task(event.text, total=None)
                progress.start()
            progress.update(
                self._tasks[event.job], description=event.text, completed=event.done, total=event.total or None
            )
        elif event.job in self._tasks:
            progress.remove_task(self._tasks.pop(event.job))
            if not self._tasks:
                self.clear()

    def clear(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


@contextmanager
def bars() -> Iterator[None]:
    """What the block prints is held back until the bars are gone."""
    drawn, printed = _Bars(), io.StringIO()
    with TemporaryDirectory(prefix="pinproof-") as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        address = f"{folder}/bars"
        if len(os.fsencode(address)) > _LONGEST_ADDRESS:
            yield
            return
        inbox.bind(address)

        def draw() -> None:
            while data := inbox.recv(_LARGEST_EVENT):
                drawn.show(Event(**json.loads(data)))

        painter = threading.Thread(target=draw, daemon=True)
        painter.start()
        try:
            with mock.patch.dict(os.environ, {DISPLAY_VARIABLE: address}), redirect_stdout(printed):
                yield
        finally:
            inbox.sendto(b"", address)
            painter.join(5)
            drawn.clear()
            print(printed.getvalue(), end="")
