"""A target: one name in the report, one pin, one build."""

import shlex
import threading
from concurrent.futures import Future
from typing import Any

from pinproof.pins.build import Build
from pinproof.pins.install import install
from pinproof.pins.pin import Pin
from pinproof.runtime.instance import Command
from pinproof.targets.context import Context


class Target:
    def __init__(self, name: str, pin: Pin, context: Context) -> None:
        self.name, self.pin, self.context = name, pin, context
        self._build: Future[Build] | None = None
        self._launches: dict[str, None] = {}

    @property
    def attached(self) -> bool:
        return self.pin.kind == "url"

    def prepare(self) -> "Future[Build]":
        """Start installing in the background, so that other targets' checks need not wait."""
        if self._build is None:
            self._build = future = Future[Build]()

            def work() -> None:
                try:
                    future.set_result(self._install())
                except BaseException as error:
                    future.set_exception(error)

            threading.Thread(target=work, daemon=True).start()
        return self._build

    def _install(self) -> Build:
        return install(self.pin, self.context.device)

    @property
    def build(self) -> Build:
        return self.prepare().result()

    @property
    def installed(self) -> Build | None:
        return self._build.result() if self._build and self._build.done() and not self._build.exception() else None

    @property
    def install_error(self) -> BaseException | None:
        return self._build.exception() if self._build and self._build.done() else None

    def record_launch(self, command: Command) -> None:
        self._launches[shlex.join(portable(command))] = None

    def facts(self) -> dict[str, Any]:
        """What a report records about this target."""
        build, launcher = self.installed, vars(self.context).get("launcher")
        in_docker = launcher and launcher.docker and (build is None or build.in_container)
        runtime = "url" if self.attached else "docker" if in_docker else "process" if launcher else "none"
        facts = {"name": self.name, "pin": str(self.pin), "runtime": runtime, "launches": list(self._launches)}
        return facts | ({"build": build.identity, "checksum": build.checksum, "origin": build.origin} if build else {})


def portable(command: Command, port: int = 8080) -> list[str]:
    """The command line with file names in place of this machine's paths."""
    words = command.filled_in("127.0.0.1", port, ".")
    names = [word.rpartition("/")[2] if word.startswith("/") else word for word in words]
    return ["llama-server", *names] if command.image else names
