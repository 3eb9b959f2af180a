"""A target that is a llama-server: llama.cpp's, or ik's."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinproof.config.line import OWN_KEY, LaunchLine, Setting
from pinproof.config.preset import with_private_presets
from pinproof.errors import CannotVerify, Crashed, Refused, Unsupported, Violation
from pinproof.models.hub import projector_beside
from pinproof.models.model import Model
from pinproof.models.probes.named import probe, probe_named_by, trunk_in_place_of
from pinproof.models.probes.writer import DECISION_TYPE, UNKNOWN_DECISION_TYPE
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.clients.systemone import SystemOne
from pinproof.servers.runtime.instance import HOST, PORT, SCRATCH, Command, StartFailed
from pinproof.servers.targets import fallback, tolerance
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.host import OWN
from pinproof.servers.targets.launch import UNKNOWN_ARCHITECTURE, Flags, Launch, refusal_in
from pinproof.servers.targets.pool import is_large
from pinproof.system.outlet import cleared

_NO_MODELS = "pinproof-empty-cache"  # below the scratch folder, in which a server starts


class Engine(Target):
    _refused: frozenset[str] = frozenset()  # flags that this build has said it does not know
    _log_flags: Flags = ()
    _on_the_cpu: Mapping[Flags, list[str] | None] = {}  # by command

    def server(self, model: str | Model | None = None, *, private: bool = False, **options: Any) -> LlamaServer:
        """A running llama-server, shared with other checks unless `private`. `options` are Launch's fields."""
        if self.attached:
            name = model.name if isinstance(model, Model) else model
            return self._attached(name, private or any(value is not None for value in options.values()))
        launch = self._launch(model, options)
        return self._shared(launch if private else self._among_probes(launch), private)

    def passing_server(self, model: Model, **options: Any) -> LlamaServer:
        """A private one that is quick to start, since it may share a container with others."""
        return self._shared(self._among_probes(self._launch(model, options)), private=True)

    def server_like(self, model: str | None = None, **options: Any) -> LlamaServer:
        """The same, or else the attached server as it was started."""
        return self.server(model) if self.attached else self.server(model, **options)

    def server_under(self, line: LaunchLine, model: Model | None = None, *, private: bool = False) -> LlamaServer:
        """A running llama-server that was started with a user's launch line."""
        if self.attached:
            raise Unsupported("an attached server cannot be started with your launch line")
        return self._shared(self.launch_under(line.with_own_key(), model), private)

    def launch_under(self, line: LaunchLine, model: Model | None = None) -> Launch:
        host = self.host
        if not host.own_model and line.wants_its_projector and (projector := projector_beside(line.model)):
            line = replace(line, settings=(*line.settings, Setting("--mmproj", (str(projector),))))
        line = with_private_presets(line.on(host.device), lambda name: host.named_model(name).path, host.device.is_gpu)
        return Launch(model or host.model_of(line), line=line)

    def native_systemone(self, model: str | None = None) -> SystemOne:
        """The build's own /v1/systemone."""
        server = self.server()
        status = server.endpoint.send("POST", "/v1/systemone", {}).status
        if status == 404:
            raise Unsupported("this build does not serve /v1/systemone")
        if server.model and server.model.is_probe:
            if model not in (None, "attention", "hybrid"):
                raise Unsupported(f"the {model} probe has no decision metadata")
            server = self.server("hybrid_decision" if model == "hybrid" else "decision", slots=4)
        elif status == 501:
            raise Unsupported("the model has no decision metadata, so the build's /v1/systemone is off")
        return SystemOne(
            server.endpoint, server.tolerance if server.model and server.model.is_probe else tolerance.UNKNOWN_SERVER
        )

    def command(self, flags: Flags, *files: Path, model: Model | None = None, on_gpu: bool = True) -> Command:
        build = self.build
        command = Command(
            argv=(*([str(build.server)] if build.server else []), *build.subcommand, *flags),
            mounts=(*build.mounts, *dict.fromkeys(files)),
            libraries=build.libraries,
            environment=self.host.environment(model) if model else {},
            image=f"sha256:{build.checksum}" if self.pin.is_image else "",
            entry_point=build.entry_point,
            in_container=build.in_container,
        )
        return self.host.access.granted(command, hidden=not on_gpu)

    def output_of(self, *flags: str) -> tuple[int | None, str]:
        """Exit code and output of a llama-server that ends by itself."""
        if self.attached:
            raise Unsupported("an attached server cannot be started with other flags")
        return self.host.launcher.run(self.command(flags))

    def failed_start(self, *flags: str, hide_gpus: bool = False, model: Model | None = None) -> tuple[int | None, str]:
        """Exit code and log of a server that these flags must keep from starting."""
        if self.attached:
            raise Unsupported("an attached server cannot be started with other flags")
        launch = Launch(model or self.host.model(None), flags=flags).located()
        line = ("-m", str(launch.model.path), "--host", HOST, "--port", PORT, "-ngl", "99", *launch.flags)
        command = self.command(line, *launch.mounts, model=launch.model, on_gpu=not hide_gpus)
        # Otherwise the server first tries to make the flags fit. As a variable, older builds need not know it.
        command = replace(command, environment={**command.environment, "LLAMA_ARG_FIT": "off"})
        try:
            self.host.serve(self.name, command, launch.model).remove()
        except StartFailed as failure:
            return failure.exit_code, failure.log
        raise Violation(f"the server started, although it was given {' '.join(flags)}", code="not-refused")

    def noise(self, launch: Launch | None = None) -> tolerance.Noise:
        """This build's noise on the model under test, or under a launch line. It is measured once for each setup."""
        launch = None if self.attached else (launch or Launch(self.host.model(None))).for_measuring()

        def measure() -> tolerance.Noise:
            server = self._shared(launch) if launch else self.server()
            fixed = server.tolerance if server.model and server.model.is_probe else None
            return tolerance.Noise(tolerance.noise_of(server), tolerance.precision_of(server, launch), fixed)

        return self.host.noise(self._setup(launch), measure)

    def measured_tolerance(self, launch: Launch | None = None) -> float:
        trial.current().evidence["setup"] = setup = self._setup(launch)
        if self.host.spec.check_ids is None or setup not in self.host.spec.baseline.tolerances:
            self.noise(launch)  # for the report, even where OLD's is used
        return self.host.tolerance(setup)

    def _setup(self, launch: Launch | None) -> str:
        return cleared(launch.setup(self.host.own_model)) if launch else ""

    def _shared(self, launch: Launch, private: bool = False) -> LlamaServer:
        return self.host.pool.get((self, launch), lambda: self._client(launch), private)

    def _among_probes(self, launch: Launch) -> Launch:
        return replace(launch, among=self.host.shared_folder(launch.model, *launch.mounts))

    def _launch(self, model: str | Model | None, options: dict[str, Any]) -> Launch:
        launch = Launch(model if isinstance(model, Model) else self.host.model(model), **options).located()
        if launch.speculation == "mtp" and not launch.model.has_next_n:
            raise Unsupported(f"{launch.model.path.name} has no NextN layer, so it cannot do MTP")
        if launch.speculation == "draft" and not launch.draft_model:
            own = self.host.draft_model if launch.model == self.host.own_model else None
            if not (draft := own or (probe("draft") if launch.model.is_probe else None)):
                raise Unsupported("there is no draft model for your model; pass --draft-model")
            launch = replace(launch, draft_model=draft)
        return launch

    def _client(self, launch: Launch) -> LlamaServer:
        def nats(server: LlamaServer) -> float:
            if launch.model.is_probe:
                return tolerance.for_probe(launch.model, self.host.device.name, launch)
            return self.measured_tolerance(launch)

        server = LlamaServer(self.start(launch), nats)
        # In ik's server a request's options outlive it (ik_llama.cpp#2451), which one check finds and no other should.
        with suppress(Violation):
            server.endpoint.shareable = not server.speaks_ik
            self.build_info = str(server.properties.get("build_info", ""))
        return server

    def start(self, launch: Launch, port: int = 0) -> Endpoint:
        """Start a server that the caller must remove, trying each spelling of the flags."""
        refusal = ""
        for flags in launch.spellings():
            if not launch.line and self._refused.intersection(flags):
                continue
            try:
                return self._start(launch, flags, port)
            except StartFailed as failure:
                if launch.line or port or launch == Launch(self.host.model(None)):
                    raise
                self.server()  # if the plain server does not start either, that is the news
                if trunk := trunk_in_place_of(launch.model, failure.log):
                    if launch.speculation == "mtp":
                        raise Unsupported("this build cannot load the hybrid probe's NextN layer") from None
                    return self.start(replace(launch, model=trunk))
                if failure.was_orderly and UNKNOWN_ARCHITECTURE.search(failure.log):
                    raise Unsupported(
                        f"this build does not know the {launch.model.architecture} architecture"
                    ) from None
                if launch.model.is_probe and failure.was_orderly and UNKNOWN_DECISION_TYPE in failure.log:
                    raise Unsupported(f"this build's /v1/systemone does not know {DECISION_TYPE} models") from None
                if not (failure.was_orderly and (refusal := refusal_in(failure.log))):
                    raise failure.as_crash() from None
                self._refused |= set(re.findall(r"(?:invalid|unknown) argument: (--[\w-]+)", refusal))
        wanted = f"{launch.speculation} speculation" if launch.speculation else "these flags"
        raise Unsupported(f"this build does not take {wanted}" + (f" ({refusal[:120]})" if refusal else ""))

    def command_for(self, launch: Launch, flags: Flags, port: int = 0) -> Command:
        """`flags` is one of the launch's spellings."""
        host, model, line = self.host, launch.model, launch.line or LaunchLine()
        on_gpu = host.device.is_gpu and launch.on_gpu
        layers = str(launch.gpu_layers or host.device.layers) if on_gpu else "0"
        flags += ("--host", HOST, "--port", PORT, "--slot-save-path", SCRATCH)
        flags += () if line.sets_threads else ("-t", str(host.threads(model)))
        # Any -ngl turns --fit off, so a user's line gets none that it does not have.
        flags += () if on_gpu and launch.line else ("-ngl", layers)
        flags += ("-ngld", layers) if launch.draft_model else ()
        as_flag = line.api_key == OWN_KEY and line.key_setting.startswith("-")
        flags += ("--api-key", OWN_KEY) if as_flag else ()
        command = self.command(flags + self._log_flags, *launch.mounts, model=model, on_gpu=on_gpu)
        # As a variable, a user's key stays out of reports and of the machine's list of processes.
        key = {"LLAMA_API_KEY": line.api_key} if line.api_key and not as_flag else {}
        key |= {"LLAMA_CACHE": _NO_MODELS} if line.is_router else {}  # a router also serves what is cached there
        variables = {**command.environment, **dict(launch.variables), **line.variables, **key}
        environment = {name: value for name, value in variables.items() if value is not None}
        shown = dict.fromkeys(
            [*command.shown, *dict(launch.variables), *line.variables, *(key if line.api_key == OWN_KEY else ())]
        )
        command = replace(command, stand_ins={**command.stand_ins, **line.written.stand_ins})
        return replace(
            command, port=port, environment=environment, shown=tuple(filter(environment.__contains__, shown))
        )

    def _start(self, launch: Launch, flags: Flags, port: int) -> Endpoint:
        host, model = self.host, launch.model
        command = replace(self.command_for(launch, flags, port), among=launch.among)
        endpoint = host.serve(self.name, command, model)
        if command.offloads and not self._log_flags and "buffer size" not in endpoint.instance.log():
            endpoint.remove()  # newer builds log where the weights went only when asked to
            self._log_flags = ("-lv", "4")
            endpoint = host.serve(self.name, replace(command, argv=command.argv + self._log_flags), model)
        self.record_launch(command)
        endpoint.api_key = launch.line.api_key if launch.line else ""
        if launch.line and launch.line.is_router:
            return endpoint
        host.require_device(endpoint)
        # A user's line, and a check of partial offloading, keep a part on the CPU on purpose.
        if command.offloads and not (launch.line or launch.gpu_layers or "--override-tensor" in flags):
            endpoint.fell_back = self._operations_on_the_cpu(command, model, endpoint)
        return endpoint

    def _operations_on_the_cpu(self, command: Command, model: Model, endpoint: Endpoint) -> tuple[str, ...]:
        found = fallback.lost_flash_attention(endpoint.start_log)
        if fallback.may_have_fallen_back(endpoint.start_log) and not is_large(model):
            if command.argv not in self._on_the_cpu:
                witness = self.host.launcher.serve(
                    fallback.listing_its_graph(command), self.name, self.host.timeout(model)
                )
                self._on_the_cpu = {**self._on_the_cpu, command.argv: fallback.operations_on_the_cpu(witness.log())}
                witness.remove()
            found += (
                ["operations that its log does not list"]
                if (listed := self._on_the_cpu[command.argv]) is None
                else listed
            )
        return tuple(dict.fromkeys(found))

    def _attached(self, name: str | None, custom: bool) -> LlamaServer:
        server = self.host.pool.get(self, self._attach)
        if custom:
            raise Unsupported("needs a server of its own, but this one is attached by URL")
        if name not in (None, OWN, server.model and server.model.name):
            raise Unsupported(f"needs the {name} probe model, which the attached server does not run")
        return server

    def _attach(self) -> LlamaServer:
        endpoint = self.host.attach(self.name, self.pin.value)
        try:
            properties = endpoint.get("/props")
            path = properties.get("model_path") or properties["default_generation_settings"].get("model")
        except (Refused, Crashed, AssertionError, LookupError, AttributeError) as error:
            raise CannotVerify(f"{self.pin.value} is not a ready llama-server: GET /props gave {error}") from None
        self.serves, self.build_info = str(path).rpartition("/")[2], str(properties.get("build_info", ""))
        endpoint.model = model = probe_named_by(str(path))
        if model:
            return LlamaServer(endpoint, lambda server: tolerance.for_probe(model, self.host.device.name))
        return LlamaServer(endpoint, lambda server: self.measured_tolerance())
