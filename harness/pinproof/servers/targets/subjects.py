"""Targets that run one of our subjects on a build's libraries: the jev proxy and the ik driver."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from pinproof.builds.bindings import compile_binding
from pinproof.builds.interpreter import Interpreter, subject_interpreter
from pinproof.builds.pin import Build, Pin
from pinproof.builds.pins.crate import CratePin
from pinproof.config.line import with_other_parts
from pinproof.config.targets import IK, JEV
from pinproof.errors import CannotVerify, Unsupported
from pinproof.models import vocabulary
from pinproof.models.model import Model
from pinproof.models.probes.named import trunk_in_place_of
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.clients.ik import IkDriver
from pinproof.servers.clients.systemone import SystemOne
from pinproof.servers.faults.mutant import Mutant
from pinproof.servers.runtime.instance import HOST, PORT, Command, StartFailed
from pinproof.servers.targets import tolerance
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.host import Host
from pinproof.servers.targets.launch import UNKNOWN_ARCHITECTURE
from pinproof.system import resources
from pinproof.system.cache import cached, digest


def subject_sources(mutant: Mutant | None = None) -> Path:
    """A folder with a copy of the `subjects` package, for a container to mount and a mutant to edit."""
    paths = [path for path in sorted(resources.SUBJECTS.rglob("*")) if path.suffix in (".py", ".gbnf")]
    files = {str(path.relative_to(resources.SUBJECTS)): path.read_text(encoding="utf-8") for path in paths}
    files = {name: mutant.edit(name, text) if mutant else text for name, text in files.items()}

    def make(folder: Path) -> None:
        for name, text in files.items():
            (folder / "subjects" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "subjects" / name).write_text(text, encoding="utf-8")

    return cached(f"subjects/{digest(files)[:12]}", make).path


class SubjectTarget(Target):
    def __init__(self, name: str, pin: Pin, host: Host) -> None:
        super().__init__(name, pin, host)
        self._parts = cache(self._find_parts)

    def _find_parts(self) -> tuple[Interpreter, Path, Path] | Exception:
        try:
            binding = compile_binding(resources.SUBJECTS / self.name, self.build)
            if not (python := subject_interpreter()).prefix and self.host.launcher.docker:
                raise CannotVerify(f"{python.program} cannot run in a container; pass --runtime process")
            return python, binding, subject_sources(self.host.mutant)
        except Exception as error:  # remembered, so that a broken binding is compiled once
            return error

    def command(self, model: Model, *flags: str, port: int = 0, api_key: str = "") -> Command:
        if isinstance(parts := self._parts(), Exception):
            raise parts.with_traceback(None)
        (python, binding, sources), build, host = parts, self.build, self.host
        sizes = ("--threads", str(host.threads(model)), "--gpu-layers", host.device.layers)
        program = (str(python.program), "-B", "-S", "-m", f"subjects.{self.name}")
        search_path = f"{sources}:{binding}:{python.packages}"
        command = Command(
            argv=(*program, "--model", str(model.path), "--host", HOST, "--port", PORT, *flags, *sizes),
            mounts=(*build.mounts, python.prefix or python.program, binding, sources, *with_other_parts(model.path)),
            libraries=build.libraries,
            environment={**host.environment(model), "PYTHONPATH": search_path, "JEV_API_KEY": api_key},
            port=port,
        )
        return host.access.granted(command)

    def start(self, model: Model, *flags: str, port: int = 0, api_key: str = "") -> Endpoint:
        """Start a server that the caller must remove."""
        host, command = self.host, self.command(model, *flags, port=port, api_key=api_key)
        among = host.shared_folder(model) if self.name == JEV.name else None  # the gate weighs ik's driver alone
        try:
            endpoint = host.serve(self.name, replace(command, among=among), model)
        except StartFailed as failure:
            if model.is_probe and failure.was_orderly and UNKNOWN_ARCHITECTURE.search(failure.log):
                raise Unsupported(f"this build does not know the {model.architecture} architecture") from None
            if self.name == JEV.name and (trunk := trunk_in_place_of(model, failure.log)):
                return self.start(trunk, *flags, port=port, api_key=api_key)
            if label := re.search(r"'[01]' is not a single token.*", failure.log):
                raise Unsupported(f"{model.path.name} cannot answer yes/no questions: {label.group()}") from None
            if model.is_probe and failure.exit_code in (134, 139):
                raise failure.as_crash() from None
            raise
        self.record_launch(command)
        endpoint.api_key = api_key
        return host.require_device(endpoint)

    def _tolerance(self, model: Model) -> float:
        if model.is_probe:
            return tolerance.for_probe(model, self.host.device.name)
        return tolerance.for_own_model(model)


class Jev(SubjectTarget):
    """Our proxy on the llama pin's libllama, or somebody's server."""

    def __init__(self, pin: Pin, host: Host, engine: Engine | None = None) -> None:
        super().__init__(JEV.name, pin, host)
        self.engine = engine

    def _install(self) -> Build:
        return self.engine.build if self.engine else super()._install()

    def proxy(
        self, model: str | None = None, *, private: bool = False, api_key: str = "", serial: bool = False
    ) -> SystemOne:
        """A `serial` one rolls back after each job, where it would otherwise put them all in one batch."""
        if self.attached:
            if model not in (None, "own") or private or api_key or serial:
                raise Unsupported("needs a proxy of its own, but this server is attached by URL")
            return self.host.pool.get(self, self._attach)
        chosen = self.host.model(model)

        def start() -> SystemOne:
            # Measured on llama-server, which shows logprobs.
            nats = self.engine.measured_tolerance() if self.engine and not chosen.is_probe else self._tolerance(chosen)
            return SystemOne(self.start_proxy(chosen, *(["--jobs", "serial"] if serial else []), api_key=api_key), nats)

        return self.host.pool.get((self, chosen, api_key, serial), start, private)

    def guarded_proxy(self, api_key: str) -> SystemOne:
        """One that wants this key; or the attached server, with whatever key it has."""
        return self.proxy() if self.attached else self.proxy(api_key=api_key)

    def tokenizer(self, model: str | None = None) -> tuple[str, Callable[[str], list[int]]]:
        """The model's BOS text and tokenizer, from somewhere other than the proxy."""
        if not self.engine:
            raise Unsupported("the attached server's tokenizer is not known")
        if self.host.model(model).is_probe:
            return vocabulary.BOS_TEXT, vocabulary.tokenize
        server = self.engine.server()
        return str(server.properties.get("bos_token", "")), server.tokenize

    @property
    def build_flags(self) -> tuple[str, ...]:
        backends = str(self.build.server.parent) if self.build.server else "."
        return ("--engine", f"llama.cpp {self.build.identity}", "--backends", backends)

    def start_proxy(self, model: Model, *flags: str, port: int = 0, api_key: str = "") -> Endpoint:
        return self.start(model, *self.build_flags, *flags, port=port, api_key=api_key)

    def _attach(self) -> SystemOne:
        server = SystemOne(self.host.attach(self.name, self.pin.value), tolerance.UNKNOWN_SERVER)
        question = {"q": {"type": "noul", "instructions": "Is it?"}}
        if server.endpoint.send("POST", "/v1/systemone", server.request("It is.", question)).status in (404, 405, 501):
            raise CannotVerify(f"{self.pin.value} does not serve POST /v1/systemone")
        return server


class Ik(SubjectTarget):
    def __init__(self, pin: Pin, host: Host) -> None:
        super().__init__(IK.name, pin, host)

    def _install(self) -> Build:
        if self.host.mutant and isinstance(self.pin, CratePin):
            return self.pin.fetch(self.host.device.name, self.host.mutant.edit)
        return super()._install()

    def driver(self, model: str | None = None, *, private: bool = False, mtp: bool = True) -> IkDriver:
        chosen = self.host.model(model, default="hybrid")
        if mtp and not chosen.has_next_n:
            raise Unsupported(f"{chosen.path.name} has no NextN layer, so it cannot do MTP")
        return self.host.pool.get(
            (self, chosen), lambda: IkDriver(self.start(chosen), self._tolerance(chosen)), private
        )
