"""Keeps the engine's sequence where the next job needs it, with as little decoding as is safe."""

from collections import OrderedDict
from typing import Any

from .engine import Engine

MAX_SNAPSHOTS = 32
Tokens = tuple[int, ...]


class Memory:
    def __init__(self, engine: Engine, snapshot_bytes: int) -> None:
        self._engine, self._budget = engine, snapshot_bytes
        self._resident: Tokens = ()
        self._restored = 0  # a snapshot may hold only a sliding window, so never cut below where one was restored
        self._snapshots: OrderedDict[Tokens, Any] = OrderedDict()
        self.can_cut = True
        self.decoded = 0

    def seek(self, tokens: Tokens) -> None:
        """Make the sequence exactly `tokens`: by rollback, else from a snapshot, else by decoding it again."""
        self.extend(tokens[self.recall(tokens) :])

    def recall(self, tokens: Tokens) -> int:
        """Make the sequence as much of `tokens` as can be had with no decoding, and say how much that is."""
        if tokens in self._snapshots:
            self._snapshots.move_to_end(tokens)
        if tokens == self._resident or self._roll_back(tokens):
            return len(tokens)
        saved = max((key for key in self._snapshots if tokens[: len(key)] == key), key=len, default=())
        if tokens[: len(self._resident)] != self._resident or len(saved) > len(self._resident):
            self._engine.clear()
            if saved and not self._engine.restore(self._snapshots[saved]):
                self._engine.clear()
                saved = ()
            self._resident, self._restored = saved, len(saved)
        return len(self._resident)

    def _roll_back(self, tokens: Tokens) -> bool:
        if not (self.can_cut and self._restored <= len(tokens) and self._resident[: len(tokens)] == tokens):
            return False
        self.can_cut = self._engine.cut(len(tokens))
        if self.can_cut:
            self._resident = tokens
        return self.can_cut

    def extend(self, tokens: Tokens) -> None:
        self._engine.decode(tokens, len(self._resident))
        self._resident += tokens
        self.decoded += len(tokens)

    def remember(self) -> None:
        """Snapshot the sequence; the least recently used ones make room."""
        if not self._resident or self._resident in self._snapshots:
            return
        if (state := self._engine.save(self._budget)) is not None:
            self._snapshots[self._resident] = state
        while len(self._snapshots) > MAX_SNAPSHOTS or sum(map(len, self._snapshots.values())) > self._budget:
            self._snapshots.popitem(last=False)

    def reset(self) -> None:
        """After a failure nothing is trusted: one NaN left in the cache would spoil every later answer."""
        self._engine.clear(wipe=True)
        self._snapshots.clear()
        self._resident, self._restored = (), 0
