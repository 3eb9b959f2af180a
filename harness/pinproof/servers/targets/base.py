"""A target: one name in the report, one pin, one build."""

import shlex
import threading
from concurrent.futures import Future
from dataclasses import replace
from pathlib import PurePath

from pinproof.builds.pin import Build, Pin
from pinproof.errors import CannotVerify
from pinproof.servers.runtime import images
from pinproof.servers.runtime.instance import HOST, PORT, SCRATCH, Command
from pinproof.servers.targets.host import Host


class Target:
    def __init__(self, name: str, pin: Pin, host: Host) -> None:
        self.name, self.pin, self.host = name, pin, host
        self.launches: dict[str, None] = {}
        self.serves = ""  # what an attached server says of its model
        self.build_info = ""  # and what any llama-server says of its build
        self._build: Future[Build] | None = None

    @property
    def attached(self) -> bool:
        return self.pin.is_attached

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
        build = self.pin.install(self.host.device.name)
        if not self.pin.is_image:
            return build
        self.host.launcher.runtime_for(in_container=True, image=self.pin.value)
        if not (docker := self.host.launcher.docker):
            raise CannotVerify(f"{self.pin} needs a Docker engine")
        checksum, *digests = images.checksums(docker.client, self.pin.value)
        return replace(build, checksum=checksum, other_checksums=tuple(digests)).verified()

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


def portable_line(command: Command, port: str = "8080", program: str = "") -> str:
    """A shell line with file names in place of this machine's paths, and variables in place of what is withheld."""

    def shown(word: str, lead: str = "") -> str:
        return command.stand_ins.get(lead + word) or lead + shlex.quote(_without_paths(word, command))

    first, *words = ["llama-server", *command.argv] if command.image else command.argv
    ours = {HOST: "127.0.0.1", PORT: port, SCRATCH: "./"}
    variables = [shown(command.environment[name], f"{name}=") for name in command.shown]
    flags = [ours.get(word) or shown(word) for word in words]
    return " ".join([*variables, shlex.quote(program or PurePath(first).name), *flags])


def _without_paths(word: str, command: Command) -> str:
    for mount in sorted(command.mounts, key=lambda path: -len(str(path))):
        word = word.replace(str(mount), mount.name)
    return word
