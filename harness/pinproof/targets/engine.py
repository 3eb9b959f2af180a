"""A target that is a llama-server: llama.cpp's, or ik's."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinproof.clients.endpoint import Endpoint
from pinproof.clients.llama import LlamaServer
from pinproof.clients.systemone import SystemOne
from pinproof.errors import CannotVerify, Crashed, Refused, Unsupported, Violation
from pinproof.models.probes import Model, probe, probe_named_by, trunk_in_place_of
from pinproof.runtime.instance import HOST, PORT, SCRATCH, Command, StartFailed
from pinproof.targets import tolerance
from pinproof.targets.base import Target
from pinproof.targets.launch import REFUSED_FLAG, UNKNOWN_ARCHITECTURE, Flags, Launch


class Engine(Target):
    _refused: frozenset[str] = frozenset()  # flags that this build has said it does not know
    _log_flags: Flags = ()

    def server(self, model: str | Model | None = None, *, private: bool = False, **options: Any) -> LlamaServer:
        """A running llama-server, shared with other checks unless `private`. `options` are Launch's fields."""
        if self.attached:
            name = model.name if isinstance(model, Model) else model
            return self._attached(name, private or any(value is not None for value in options.values()))
        launch = self._launch(model, options)
        return self.context.pool.get((self, launch), lambda: self._client(launch), private)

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
        return Command(
            argv=(*([str(build.server)] if build.server else []), *flags),
            mounts=(*build.mounts, *dict.fromkeys(files)),
            libraries=build.libraries,
            environment=self.context.environment(model) if model else {},
            image=self.pin.value if self.pin.kind == "image" else "",
            in_container=build.in_container,
            gpus=self.context.gpus if on_gpu else None,
        )

    def output_of(self, *flags: str) -> tuple[int | None, str]:
        """Exit code and output of a llama-server that ends by itself."""
        if self.attached:
            raise Unsupported("an attached server cannot be started with other flags")
        return self.context.launcher.run(self.command(flags))

    def failed_start(self, *flags: str, hide_gpus: bool = False) -> tuple[int | None, str]:
        """Exit code and log of a server that these flags must keep from starting."""
        if self.attached:
            raise Unsupported("an attached server cannot be started with other flags")
        model = self.context.model(None)
        line = ("-m", str(model.path), "--host", HOST, "--port", PORT, "-ngl", "99", *flags)
        command = self.command(line, model.path, model=model)
        if hide_gpus:  # the driver stays, so that the program still loads
            command = replace(command, environment={**command.environment, "CUDA_VISIBLE_DEVICES": "-1"})
        try:
            self.context.serve(self.name, command, model).remove()
        except StartFailed as failure:
            return failure.exit_code, failure.log
        raise Violation(f"the server started, although it was given {' '.join(flags)}")

    def _launch(self, model: str | Model | None, options: dict[str, Any]) -> Launch:
        launch = Launch(model if isinstance(model, Model) else self.context.model(model), **options)
        if launch.speculation == "mtp" and not launch.model.has_next_n:
            raise Unsupported(f"{launch.model.path.name} has no NextN layer, so it cannot do MTP")
        if launch.speculation == "draft":
            draft = self.context.draft_model or (probe("draft") if launch.model.is_probe else None)
            if draft is None:
                raise Unsupported("there is no draft model for your model; pass --draft-model")
            launch = replace(launch, draft_model=draft)
        return launch

    def _client(self, launch: Launch) -> LlamaServer:
        if launch.model.is_probe:
            nats = tolerance.for_probe(launch.model, self.context.device, launch)
            return LlamaServer(self.start(launch), lambda server: nats)
        return LlamaServer(self.start(launch), lambda server: self._measured(server, launch))

    def _measured(self, server: LlamaServer, launch: Launch | None = None) -> float:
        if launch and (launch.kv_type or launch.flash_attention is not None):
            return tolerance.measure(server)
        if self.context.measured_tolerance is None:
            self.context.measured_tolerance = tolerance.measure(
                self.server() if launch and launch.speculation else server
            )
        return self.context.measured_tolerance

    def start(self, launch: Launch, port: int = 0) -> Endpoint:
        """Start a server that the caller must remove, trying each spelling of the flags."""
        refusal = ""
        for flags in launch.spellings():
            if self._refused.intersection(flags):
                continue
            try:
                return self._start(launch, flags, port)
            except StartFailed as failure:
                plain = launch == Launch(self.context.model(None))
                if plain or port:
                    raise
                self.server()  # if the plain server does not start either, that is the news
                if UNKNOWN_ARCHITECTURE.search(failure.log):
                    raise Unsupported(
                        f"this build does not know the {launch.model.architecture} architecture"
                    ) from None
                if trunk := trunk_in_place_of(launch.model, failure.log):
                    if launch.speculation == "mtp":
                        raise Unsupported("this build cannot load the hybrid probe's NextN layer") from None
                    return self.start(replace(launch, model=trunk))
                if not (said := re.search(f".*({REFUSED_FLAG.pattern}).*", failure.log, re.I)):
                    raise Crashed(str(failure)) from None
                refusal = said.group().strip().splitlines()[0]
                self._refused |= set(re.findall(r"(?:invalid|unknown) argument: (--[\w-]+)", refusal))
        wanted = f"{launch.speculation} speculation" if launch.speculation else "these flags"
        raise Unsupported(f"this build does not take {wanted}" + (f" ({refusal[:120]})" if refusal else ""))

    def _start(self, launch: Launch, flags: Flags, port: int) -> Endpoint:
        context, model = self.context, launch.model
        on_gpu = context.device == "cuda" and launch.on_gpu
        layers = "99" if on_gpu else "0"
        flags += ("--host", HOST, "--port", PORT, "--slot-save-path", SCRATCH, "-t", str(context.threads(model)))
        flags += ("-ngl", layers, *(("-ngld", layers) if launch.draft_model else ()))
        files = [model.path, *launch.files, *([launch.draft_model.path] if launch.draft_model else [])]
        command = replace(self.command(flags + self._log_flags, *files, model=model, on_gpu=on_gpu), port=port)
        endpoint = context.serve(self.name, command, model)
        if on_gpu and not self._log_flags and "buffer size" not in endpoint.instance.log():
            endpoint.remove()  # newer builds log where the weights went only when asked to
            self._log_flags = ("-lv", "4")
            endpoint = context.serve(self.name, replace(command, argv=command.argv + self._log_flags), model)
        self.record_launch(command)
        # In ik's server a request's options outlive it (ik_llama.cpp#2451), which one check finds and no other should.
        endpoint.shareable = self.name != "ik"
        return context.require_device(endpoint)

    def _attached(self, name: str | None, custom: bool) -> LlamaServer:
        server = self.context.pool.get(self, self._attach)
        if custom:
            raise Unsupported("needs a server of its own, but this one is attached by URL")
        if name not in (None, "own", server.model and server.model.name):
            raise Unsupported(f"needs the {name} probe model, which the attached server does not run")
        return server

    def _attach(self) -> LlamaServer:
        endpoint = self.context.attach(self.name, self.pin.value)
        try:
            properties = endpoint.get("/props")
            path = properties.get("model_path") or properties["default_generation_settings"].get("model")
        except (Refused, Crashed, AssertionError, LookupError, AttributeError) as error:
            raise CannotVerify(f"{self.pin.value} is not a ready llama-server: GET /props gave {error}") from None
        endpoint.model = model = probe_named_by(str(path))
        if model:
            return LlamaServer(endpoint, lambda server: tolerance.for_probe(model, self.context.device))
        return LlamaServer(endpoint, self._measured)
