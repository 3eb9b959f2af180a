"""Chooses between containers and processes."""

from pinproof.errors import BadInput, CannotVerify
from pinproof.oracles.logs import tries_for_a_lost_cause
from pinproof.servers.runtime.container import DockerEngine
from pinproof.servers.runtime.instance import Command, Instance, StartFailed
from pinproof.servers.runtime.process import Process
from pinproof.servers.runtime.shared import SharedContainers
from pinproof.system.progress import say


class Launcher:
    def __init__(self, choice: str = "auto") -> None:
        self._choice = choice
        self.docker: DockerEngine | None = None
        try:
            self.docker = None if choice == "process" else DockerEngine()
        except CannotVerify as error:
            if choice == "docker":
                raise CannotVerify(f"{error}; start one, or pass --runtime process") from None
            say(f"{error}; running the builds as processes")
        self._shared = SharedContainers(self.docker) if self.docker else None

    def close(self) -> None:
        if self._shared:
            self._shared.close()

    def runtime_for(self, in_container: bool, image: str = "") -> str:
        if image and not self.docker:
            raise (BadInput if self._choice == "process" else CannotVerify)(f"image:{image} needs a Docker engine")
        if not in_container and self._choice == "docker":
            raise BadInput("a bin: pin that is a script cannot run in a container; pass --runtime process")
        return "docker" if self.docker and in_container else "process"

    def start(self, command: Command) -> Instance:
        if not command.on_host and self.runtime_for(command.in_container, command.image) == "docker" and self.docker:
            return (self._shared and self._shared.start(command)) or self.docker.start(command)
        return Process(command)

    def serve(self, command: Command, name: str, seconds: float) -> Instance:
        try:
            return self._serve(command, name, seconds)
        except StartFailed as failure:
            # Only to learn the cause: a build that starts this time has still failed once.
            for _ in tries_for_a_lost_cause() if failure.was_cut_short else ():
                try:
                    self._serve(command, name, seconds).remove()
                    break
                except StartFailed as again:
                    if not again.was_cut_short:
                        raise
            raise

    def _serve(self, command: Command, name: str, seconds: float, attempts: int = 3) -> Instance:
        instance = self.start(command)
        try:
            instance.wait_until_ready(name, seconds)
        except BaseException as error:
            instance.remove()
            # Another program can take a free port before the server binds it.
            taken = isinstance(error, StartFailed) and any(text in error.log for text in ("t bind", "already in use"))
            if taken and attempts > 1 and not command.port:
                return self._serve(command, name, seconds, attempts - 1)
            raise
        return instance

    def run(self, command: Command, seconds: float = 60) -> tuple[int | None, str]:
        """Run a command that ends by itself."""
        instance = self.start(command)
        try:
            return instance.wait_for_exit(seconds), instance.log()
        finally:
            instance.remove()
