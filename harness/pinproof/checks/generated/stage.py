"""The servers of a scenario: the one that it is played on, and the plain one that is its reference."""

import itertools
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from pinproof.checks.generated.scenario import Scenario
from pinproof.errors import Crashed, Kind, Unsupported
from pinproof.models import vocabulary
from pinproof.models.families.spec import spec_named
from pinproof.models.families.tiny import tiny_model
from pinproof.models.model import Model
from pinproof.models.probes.adapters import control_vector, value_adapter
from pinproof.models.probes.embedders import Encoder
from pinproof.models.probes.named import probe
from pinproof.models.probes.projector import probe_projector
from pinproof.oracles.help_text import listed_flags, listed_options, listed_speculations
from pinproof.oracles.surface import surface
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.clients.trial import as_control
from pinproof.servers.targets.engine import Engine
from pinproof.system import resources
from pinproof.system.cache import cached, digest
from pinproof.system.files import write_text
from pinproof.system.text import headline

_INFILL = ("pre", "suf", "mid")
_PATIENCE = 20  # seconds; a probe answers in a hundredth of that
_NGRAMS = {
    "ngram-cache": "",
    "ngram-mod": "--spec-ngram-mod-n-match 3 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 4",
    **{kind: f"--spec-{kind}-size-n 2 --spec-{kind}-size-m 4" for kind in ("ngram-map-k", "ngram-map-k4v")},
}
_SPECULATIONS = ("none", "draft-simple", "draft-mtp", "ngram-simple", *_NGRAMS)
_HELP = WeakKeyDictionary[Engine, str]()


@cache
def flat_template() -> tuple[str, ...]:
    """Under it every route has the same prompt. It is kept among the probes, whose servers share a container."""
    text = (resources.ROOT / "fixtures" / "templates" / "flat.jinja").read_text(encoding="utf-8")
    entry = cached(f"models/template-{digest(text)[:8]}", lambda folder: write_text(folder / "flat.jinja", text))
    return "--jinja", "--chat-template-file", str(entry.path / "flat.jinja")


def unexplored(help_text: str) -> list[str]:
    """What a build lists, and no scenario can have."""
    kinds = (f"--spec-type {each}" for each in listed_speculations(help_text) if each not in _SPECULATIONS)
    return [*surface().lacks(listed_options(help_text)), *kinds]


def help_of(engine: Engine) -> str:
    if engine not in _HELP:
        _HELP[engine] = engine.output_of("--help")[1]
    return _HELP[engine]


def patient(server: LlamaServer, engine: Engine) -> LlamaServer:
    """A search may meet several hangs, and checks its own controls."""
    server.endpoint.timeout = engine.host.spec.request_timeout or _PATIENCE + engine.host.compile_seconds
    server.endpoint.control = None
    return server


def started(engine: Engine, model: Model, key: str = "", private: bool = False, **options: Any) -> LlamaServer:
    """A build that gives up in good order lacks something."""
    try:
        server = engine.passing_server(model, **options) if private else engine.server(model, **options)
    except Crashed as failure:
        if failure.failure.kind is Kind.REFUSED:
            raise Unsupported(f"this build does not start: {failure.failure.code or headline(str(failure))}") from None
        raise
    server.endpoint.api_key = key
    if server.speaks_ik:
        raise Unsupported("the table of routes and fields is llama.cpp's, and this is ik's llama-server")
    return patient(server, engine)


def require_service(engine: Engine) -> None:
    """The control of a search, in which a refusal is no fault: a plain request is served."""
    with as_control():
        server = engine.server("attention")
        server.complete("High tide", 4)
        assert server.endpoint.post("/tokenize", {"content": "tide"})["tokens"], "a text has no tokens"


@dataclass
class Stage:
    engine: Engine
    scenario: Scenario
    flags: dict[str, str] = field(init=False)  # those of the scenario that this build has

    def __post_init__(self) -> None:
        self._listed = listed_flags(help_of(self.engine))
        self.flags = {name: value for name, value in self.scenario.flags if name in self._listed}

    @property
    def model(self) -> Model:
        name = self.scenario.model
        if name == "hybrid" and self.scenario.speculation == "mtp":
            return probe("hybrid_heeding")
        return (
            Encoder().model
            if name == "encoder"
            else tiny_model(spec_named("gemma4+moe").with_every_expert())
            if name == "gemma4"
            else probe(name)
        )

    @property
    def is_exact(self) -> bool:
        """Whether sampled text can be compared: two computations then agree to several digits."""
        return not (self.engine.host.device.is_gpu or any(surface().flags[name].noisy for name in self.flags))

    def start(self) -> LlamaServer:
        scenario, kind = self.scenario, self.scenario.speculation
        options: dict[str, Any] = {"slots": scenario.slots, "context": scenario.context, "private": True}
        if kind and kind not in _NGRAMS:
            options |= {"speculation": kind.removesuffix("-simple"), "draft_length": scenario.draft_length}
        if kind == "draft" and scenario.projector == "grid":  # a drafter must count positions as its target does
            options["draft_model"] = probe("hybrid_trunk")
        more = ("--metrics", *(f"--spec-type {kind} {_NGRAMS[kind]}".split() if kind in _NGRAMS else ()))
        try:
            server = self._server(self.flags, more, **options)
        except Unsupported:
            # A build may list a flag, and want its value in another form.
            if (
                fewer := {name: value for name, value in self.flags.items() if surface().flags[name].on == "chosen"}
            ) == self.flags:
                raise
            server, self.flags = self._server(fewer, more, **options), fewer
        return server

    def reference(self, with_adapter: bool = True) -> LlamaServer:
        """One slot, no speculation, and only the flags that are meant to change answers."""
        flags = {name: value for name, value in self.flags.items() if surface().flags[name].means}
        return self._server({name: value for name, value in flags.items() if with_adapter or name != "--lora"}, ())

    def _server(self, flags: dict[str, str], more: tuple[str, ...], **options: Any) -> LlamaServer:
        scenario, model = self.scenario, self.model
        flash = bool(flags.get("--flash-attn"))
        given = {"--cache-type-k": "f32", "--cache-type-v": "f32"} if not flash else {}
        given |= {name: value for name, value in flags.items() if name != "--flash-attn"}
        words = [
            *itertools.chain.from_iterable(self._words(*each) for each in given.items()),
            *more,
            "--no-warmup",
            "--seed",
            "1",
        ]
        if scenario.serves != "text":
            words += ["--embeddings", *["--reranking"] * (scenario.serves == "rerank")]
        else:
            words += flat_template()
        if any(each.dialect == "infill" for step in scenario.steps for each in step.requests):
            keys = [
                f"tokenizer.ggml.fim_{role}_token_id=int:{vocabulary.SIZE - index}"
                for index, role in enumerate(_INFILL, 1)
            ]
            joined = "comma" in self._listed.get("--override-kv", "")
            words += [word for each in ([",".join(keys)] if joined else keys) for word in ("--override-kv", each)]
        if scenario.projector:
            width = 128 if scenario.model == "gemma4" else 256
            words += ["--mmproj", str(probe_projector(scenario.projector, width))]
            if scenario.projector == "grid" and "--image-max-tokens" in self._listed:
                words += ["--image-min-tokens", "4", "--image-max-tokens", "16"]
        return started(
            self.engine, model, flags.get("--api-key", ""), flash_attention=flash, flags=tuple(words), **options
        )

    def _words(self, name: str, value: str) -> list[str]:
        if "{adapter}" in value or "{vector}" in value:
            file = value_adapter(self.model) if "{adapter}" in value else control_vector()
            return [name, value.format(adapter=file, vector=file)]
        return [name, *([value] if value.startswith("{") else value.split())]
