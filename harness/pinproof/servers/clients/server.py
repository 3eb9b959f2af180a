"""A running server, apart from how it is spoken to."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pinproof.errors import Crashed
from pinproof.models.model import Model
from pinproof.oracles.logs import crash_in
from pinproof.servers.runtime.instance import Command, Instance, describe_exit, log_tail


@dataclass(eq=False)
class Server:
    name: str
    instance: Instance
    url: str
    model: Model | None = None  # None when somebody else's server runs a model that we do not have
    command: Command | None = None
    timeout: float = 60
    api_key: str = field(default="", repr=False)
    keep_alive: bool = False
    spoiled: bool = False  # it crashed, hung or was stopped, so it is not used again
    shareable: bool = True  # false: it lasts for one check
    on_remove: list[Callable[[], None]] = field(default_factory=list)
    control: Callable[[], object] | None = None  # sends a sound request, and raises unless it is served
    ready_seconds: float = 0  # from its start until it was healthy
    start_log: str = field(default="", repr=False)  # kept of a server on a GPU
    fell_back: tuple[str, ...] = ()  # the operations that run on the CPU, of a server that should have none there

    def kill(self) -> None:
        self.spoiled = True
        self.instance.kill()

    def pause(self) -> None:
        self.spoiled = True
        self.instance.pause()

    def remove(self) -> None:
        for action in self.on_remove:
            action()
        self.instance.remove()

    def raise_if_dead(self, during: str, wait: float = 0) -> None:
        if (code := self.instance.wait_for_exit(wait)) is not None:
            self.spoiled = True
            tail = log_tail(self.instance.log(), 4)
            raise Crashed.of(
                crash_in(tail, code),
                f"{self.name} crashed with {describe_exit(code)} during {during}; its log ends:\n{tail}",
            )
