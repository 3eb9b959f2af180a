"""A target: one name in the report, one pin, one build."""

import shlex
import threading
from concurrent.futures import Future
from dataclasses import replace
from pathlib import PurePath

from pinproof.errors import CannotVerify
from pinproof.pins.build import Build
from pinproof.pins.install import install, verified
from pinproof.pins.pin import Pin
from pinproof.runtime import images
from pinproof.runtime.instance import Command
from pinproof.targets.host import Host


class Target:
    def __init__(self, name: str, pin: Pin, host: Host) -> None:
        self.name, self.pin, self.host = name, pin, host
        self.launches: dict[str, None] = {}
        self.serves = ""  # what an attached server says of its model
        self._build: Future[Build] | None = None

    @property
    def context(self) -> Host:
        return self.host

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
        build = install(self.pin, self.host.device.name)
        if self.pin.kind != "image":
            return build
        self.host.launcher.runtime_for(in_container=True, image=self.pin.value)
        if not (docker := self.host.launcher.docker):
            raise CannotVerify(f"{self.pin} needs a Docker engine")
        checksum, *digests = images.checksums(docker.client, self.pin.value)
        return verified(replace(build, checksum=checksum, other_checksums=tuple(digests)))

    @property
    def build(self) -> Build:
        return self.prepare().result()

    @property
    def installed(self) -> Build | None:
        return self._build.result() if self._build and self._build.done() and not self._build.exception() else None

    @property
    def install_error(self) -> BaseException | None:
        return self._build.exception() if self._build and self._build.done() else None

    @property
    def runtime(self) -> str:
        build, launcher = self.installed, vars(self.host).get("launcher")
        in_docker = launcher and launcher.docker and (build is None or build.in_container)
        return "url" if self.attached else "docker" if in_docker else "process" if launcher else "none"

    def record_launch(self, command: Command) -> None:
        self.launches[portable_line(command)] = None


def portable(command: Command, port: int = 8080) -> list[str]:
    """The command line with file names in place of this machine's paths."""
    names = command.filled_in("127.0.0.1", port, ".")
    if not command.image:
        names[0] = PurePath(names[0]).name
    names = [_without_paths(word, command) for word in names]
    return ["llama-server", *names] if command.image else names


def portable_line(command: Command, words: list[str] | None = None) -> str:
    """As a shell line, with the variables that belong to it."""
    variables = [f"{name}={shlex.quote(_without_paths(command.environment[name], command))}" for name in command.shown]
    return " ".join([*variables, shlex.join(words or portable(command))])


def _without_paths(word: str, command: Command) -> str:
    for mount in sorted(command.mounts, key=lambda path: -len(str(path))):
        word = word.replace(str(mount), mount.name)
    return word
