"""The jev target, where the user gives the commands that build and start a proxy of their own."""

import shlex
from functools import cache
from pathlib import Path

from pinproof.builds.own_proxy import PREFIX, built, prefix_of
from pinproof.builds.pin import Pin
from pinproof.config.own_commands import OwnCommands
from pinproof.config.repository.checkout import files_below
from pinproof.errors import Unsupported
from pinproof.models.model import Model
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.runtime.instance import PORT, Command
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.host import Host
from pinproof.servers.targets.subjects import Jev


class OwnProxy(Jev):
    """It runs as a process, since it may need anything that the machine has."""

    def __init__(self, pin: Pin, host: Host, engine: Engine, commands: OwnCommands) -> None:
        super().__init__(pin, host, engine)
        self._commands, self._folder = commands, cache(self._compile)

    @property
    def runtime(self) -> str:
        return "process"

    @property
    def build_flags(self) -> tuple[str, ...]:
        return ()

    def _compile(self) -> Path | Exception:
        own = self._commands
        try:
            if not own.proxy_build:
                return own.folder
            return built(
                own.proxy_build, own.root, files_below(own.root), str(own.folder.relative_to(own.root)), self.build
            )
        except Exception as error:  # remembered, so that a broken proxy is compiled once
            return error

    def command(self, model: Model, *flags: str, port: int = 0, api_key: str = "") -> Command:
        if flags:
            raise Unsupported(f"it needs {flags[0]}, an option of our own proxy")
        if isinstance(folder := self._folder(), Exception):
            raise folder.with_traceback(None)
        given = {PREFIX: str(prefix_of(self.build)), "PINPROOF_MODEL": str(model.path), "JEV_API_KEY": api_key}
        script = f"export PINPROOF_PORT=$1; cd {shlex.quote(str(folder))} || exit; {self._commands.proxy_start}"
        command = Command(
            argv=("sh", "-c", script, "proxy", PORT),
            mounts=(model.path,),
            libraries=self.build.libraries,
            environment={**self.host.environment(model), **given, "PINPROOF_GPU_LAYERS": self.host.device.layers},
            port=port,
            on_host=True,
        )
        return self.host.access.granted(command)

    def start(self, model: Model, *flags: str, port: int = 0, api_key: str = "") -> Endpoint:
        endpoint = super().start(model, *flags, port=port, api_key=api_key)
        self.launches = dict.fromkeys([self._commands.proxy_start])
        return endpoint
