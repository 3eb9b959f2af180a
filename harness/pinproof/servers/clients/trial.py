"""One run of one check: what it may spend, and what it has sent and seen."""

import hashlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import CONTROL_FAILED, Failure, Kind, Violation
from pinproof.servers.clients.server import Server

MAX_EXCHANGES = 200


@dataclass
class Exchange:
    endpoint: Server
    method: str
    path: str
    request: bytes | None
    status: int | None = None
    reply: bytes = b""
    began: float = field(default_factory=time.monotonic)
    ended: float = 0

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.ended = time.monotonic()


@dataclass
class Trial:
    check_id: str = ""
    seed: int = 0
    scale: int = 1
    shrink_seconds: float = 5.0
    salt: str = ""  # differs between runs where the server outlives them
    on_own_model: bool | None = None  # None outside a check: the user's model if there is one
    is_known: Callable[[Failure], bool] = lambda failure: False  # to the catalogue or the user's list

    exchanges: deque[Exchange] = field(default_factory=lambda: deque(maxlen=MAX_EXCHANGES))
    evidence: dict[str, Any] = field(default_factory=dict)
    owe_a_control: dict[Server, None] = field(default_factory=dict)
    requests: int = 0
    issued: int = 0
    engine_seconds: float = 0.0  # wall time during which an engine was starting or answering
    _busy: int = 0
    _busy_since: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def check_seed(self) -> int:
        return int(hashlib.sha256(f"{self.seed} {self.check_id.partition('[')[0]}".encode()).hexdigest()[:8], 16)

    def fresh_text(self) -> str:
        """The start of a prompt that no cache has seen, the same in a replay."""
        self.issued += 1
        return hashlib.sha256(f"{self.salt}{self.check_id}{self.issued}".encode()).hexdigest()[:6] + " "

    def note_request(self, exchange: Exchange) -> Exchange:
        self.exchanges.append(exchange)
        self.requests += 1
        return exchange

    def note_rounding(self, description: str) -> None:
        notes = self.evidence.setdefault("rounding", [])
        if len(notes) < 20:
            notes.append(description)

    def note_noise(self, nats: float) -> None:
        self.evidence["noise"] = round(max(nats, self.evidence.get("noise", 0.0)), 4)

    def run_controls(self) -> None:
        """A refusal shows nothing of a server that refuses everything."""
        for server in list(self.owe_a_control):
            if server.control and not server.spoiled:
                with as_control():
                    server.control()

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


@contextmanager
def as_control() -> Iterator[None]:
    """The block shows that a sound request is served. No list of known failures excuses its failure."""
    __tracebackhide__ = True
    try:
        yield
    except AssertionError as failure:
        kind = failure.failure.kind if isinstance(failure, Violation) else Kind.WRONG
        raise Violation.of(Failure(kind, CONTROL_FAILED), f"the control request was not served: {failure}") from None


# Not a context variable: a check's requests also come from threads that it starts.
_running = [Trial()]


def current() -> Trial:
    return _running[0]


def begin(trial: Trial) -> Trial:
    _running[0] = trial
    return trial
