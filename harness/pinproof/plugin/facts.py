"""What the process that runs checks tells the one that reports; under xdist they are not the same."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from pinproof.checks.traces.store import read_exchanges, trace_files
from pinproof.config.known_failures import build_name
from pinproof.config.spec import YOUR_CHECKS, YOUR_TEMPLATES, YOUR_TRACES, Spec
from pinproof.plugin.stack import stack_of
from pinproof.results.records import CheckResult, Hardware, ModelFacts, Record, Settings, Stack, TargetFacts, Tolerance
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.resources import Resources
from pinproof.servers.targets.subjects import Jev
from pinproof.system.cache import digest, sha256_of


class Facts(Record):
    result: CheckResult | None = None
    refusal: tuple[str, int] | None = None  # why the run cannot start or go on, and the exit status
    targets: list[TargetFacts] = []
    models: list[ModelFacts] = []
    tolerances: list[Tolerance] = []
    gpus: list[dict[str, str]] = []
    selected: list[str] = []  # before sharding
    mine: list[str] = []
    spared: list[str] = []
    missing: list[str] = []
    warnings: list[str] = []
    inputs: list[str] = []  # that collection has found, such as each trace
    left_out: list[str] = []
    stack: Stack | None = None


def target_facts(target: Target) -> TargetFacts:
    facts = TargetFacts(name=target.name, pin=str(target.pin), runtime=target.runtime, launches=list(target.launches))
    if build := target.installed:
        facts = facts.but(build=build.identity, checksum=build.checksum, origin=build.origin)
    told = {
        "listed_as": target.pin.known_as(build_name(target.host.spec.known_as or "")),
        "build_info": (target.engine or target if isinstance(target, Jev) else target).build_info,
        "number": build and build.number,
        "serves": target.serves,
        "cpu_features": target.host.cpu_features.get(target.name),
    }
    return facts.but(**{key: value for key, value in told.items() if value})


def facts_of(resources: Resources) -> Facts:
    host = resources.host
    models = {**host.models_used, **({(own.name, own.sha256): own} if (own := host.own_model) else {})}
    return Facts(
        targets=list(map(target_facts, resources.targets.values())),
        models=[
            ModelFacts(
                name=name,
                sha256=each.sha256,
                architecture=each.architecture,
                own=each == host.own_model or not each.is_probe,
            )
            for (name, _), each in models.items()
        ],
        tolerances=[
            Tolerance(
                setup=setup,
                noise=noise.nats,
                explained=noise.precision.explained,
                measured=noise.tolerance,
                used=host.tolerance(setup),
            )
            for setup, noise in host.noises.items()
        ],
        gpus=host.gpu_facts,
        stack=stack_of(host),
    )


def content_of(path: Path) -> str:
    """A checksum of a file, or of the files in a folder."""
    if path.is_file():
        return sha256_of(path)
    members = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
    shown = (each for each in members if not any(part.startswith((".", "__pycache__")) for part in each.parts))
    return digest([(str(each), sha256_of(path / each)) for each in shown])


def settings_of(spec: Spec) -> Settings:
    inputs = {
        YOUR_TRACES: [spec.traces] if spec.traces else [],
        YOUR_CHECKS: spec.checks,
        YOUR_TEMPLATES: spec.templates,
    }
    lines = [line.on(spec.device) for line in spec.lines]
    replaced = [name for line in lines for name in line.replaced]
    replaced += ["the model"] if spec.line and spec.line.model and spec.model else []
    traces = trace_files(spec.traces) if spec.traces else []
    return Settings(
        seed=spec.seed,
        profile=spec.profile,
        device=spec.device.name,
        model=spec.model,
        models=spec.models,
        client=spec.client,
        traces=str(spec.traces) if spec.traces else None,
        mutant=spec.mutant,
        k=spec.keyword,
        server_args=spec.line.text(spec.folder) if spec.line else None,
        replaced=list(dict.fromkeys(replaced)),
        sources=list(spec.sources),
        deployed=[line.name for line in spec.deployed],
        inputs={
            name: digest([content_of(path) for path in paths if path.exists()])[:16]
            for name, paths in inputs.items()
            if paths
        },
        traffic_fields=sorted({name for path in traces for each in read_exchanges(path) for name in each.request}),
        relies_on=list(spec.scope.folders),
        families=list(spec.scope.families),
    )


def hardware(gpus: list[dict[str, str]]) -> Hardware:
    processor = platform.machine()
    with suppress(OSError):
        named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        processor = named[1] if named else processor
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cores = len(os.sched_getaffinity(0))
    return Hardware(cpu=processor, cores=cores, memory_gib=round(memory / 2**30), system=platform.platform(), gpus=gpus)
