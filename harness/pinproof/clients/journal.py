"""What the running check has sent and seen, kept for its report."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinproof.clients.endpoint import Endpoint

MAX_EXCHANGES = 200


@dataclass
class Exchange:
    endpoint: "Endpoint"
    method: str
    path: str
    request: bytes | None
    status: int | None = None
    reply: bytes = b""


class Journal:
    def __init__(self) -> None:
        self.exchanges: deque[Exchange] = deque(maxlen=MAX_EXCHANGES)
        self.evidence: dict[str, Any] = {}
        self.engine_seconds = 0.0  # wall time during which an engine was starting or answering
        self._busy, self._busy_since, self._lock = 0, 0.0, threading.Lock()

    def begin_check(self) -> None:
        self.exchanges.clear()
        self.evidence, self.engine_seconds = {}, 0.0

    def note_rounding(self, description: str) -> None:
        notes = self.evidence.setdefault("rounding", [])
        if len(notes) < 20:
            notes.append(description)

    def note_noise(self, nats: float) -> None:
        self.evidence["noise"] = round(max(nats, self.evidence.get("noise", 0.0)), 4)

    @contextmanager
    def waiting_for_engine(self) -> Iterator[None]:
        """Overlapping waits count once."""
        with self._lock:
            self._busy_since = self._busy_since if self._busy else time.perf_counter()
            self._busy += 1
        try:
            yield
        finally:
            with self._lock:
                self._busy -= 1
                self.engine_seconds += 0 if self._busy else time.perf_counter() - self._busy_since


journal = Journal()
