"""Servers shared between checks."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from pinproof.config.line import with_other_parts
from pinproof.errors import Crashed, PinproofError
from pinproof.models.model import Model
from pinproof.servers.clients.endpoint import Endpoint


class Client(Protocol):
    endpoint: Endpoint


C = TypeVar("C", bound=Client)


def is_large(model: Model | None) -> bool:
    return model is not None and sum(part.stat().st_size for part in with_other_parts(model.path)) >= 1 << 30


class Pool:
    def __init__(self, capacity: int) -> None:
        """Between checks, at most `capacity` servers stay up."""
        self._capacity = capacity
        self._clients: OrderedDict[Hashable, Any] = OrderedDict()
        self._refusals: dict[Hashable, PinproofError] = {}
        self._private: list[Endpoint] = []
        self._remover = ThreadPoolExecutor(4)
        self.in_use: list[Endpoint] = []

    def get(self, key: Hashable, start: Callable[[], C], private: bool = False) -> C:
        """A private server is the caller's alone, and goes when the check ends."""
        if key in self._refusals:
            raise self._refusals[key].with_traceback(None)
        if private or key not in self._clients:
            try:
                client = start()
            except PinproofError as refusal:
                self._refusals[key] = refusal
                raise
            if private:
                self._private.append(client.endpoint)
            else:
                self._clients[key] = client
        else:
            client = self._clients[key]
            self._clients.move_to_end(key)
        if client.endpoint not in self.in_use:
            self.in_use.append(client.endpoint)
        return client

    def make_room_for(self, model: Model) -> None:
        """A user's model may fill most of the memory, so idle servers of a large one go before another starts."""
        for key, client in list(self._clients.items()) if is_large(model) else ():
            if is_large(client.endpoint.model) and client.endpoint not in self.in_use:
                self._clients.pop(key).endpoint.remove()

    def crash(self) -> Crashed | None:
        """The death of a server that the check used, if nobody has noticed it yet."""
        try:
            for endpoint in self.in_use:
                if not endpoint.spoiled:
                    endpoint.raise_if_dead("this check")
        except Crashed as crashed:
            return crashed
        return None

    def end_check(self, suspect: bool) -> None:
        """A server that failed a check may be in any state, so the next check gets a new one."""
        for key, client in list(self._clients.items()):
            spoiled = client.endpoint.spoiled or (suspect and client.endpoint in self.in_use)
            if spoiled or not client.endpoint.shareable or len(self._clients) > self._capacity:
                self._private.append(self._clients.pop(key).endpoint)
        for endpoint in self._private:
            self._remover.submit(endpoint.remove)
        self._private, self.in_use = [], []

    def stop_all(self) -> None:
        """Returns once every server is gone."""
        endpoints = [*self._private, *(client.endpoint for client in self._clients.values())]
        self._clients.clear()
        self._private, self.in_use = [], []
        list(self._remover.map(Endpoint.remove, endpoints))

    def start_afresh(self) -> None:
        """Nothing of an earlier attempt stays: no server, and no memory of one that did not start."""
        self._refusals.clear()
        self.stop_all()

    def close(self) -> None:
        self._capacity = 0
        self.end_check(suspect=False)
        self._remover.shutdown()
