"""What the process that runs checks tells the one that reports; under xdist they are not the same."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from pinproof.known import build_name
from pinproof.pins.cache import digest, sha256_of
from pinproof.spec import Spec
from pinproof.spec.model import YOUR_CHECKS, YOUR_TEMPLATES, YOUR_TRACES
from pinproof.targets.base import Target
from pinproof.targets.resources import Resources
from pinproof.verdicts.records import CheckResult, Hardware, ModelFacts, Record, Settings, TargetFacts, Tolerance


class Facts(Record):
    result: CheckResult | None = None
    refusal: tuple[str, int] | None = None  # why the run cannot start or go on, and the exit status
    targets: list[TargetFacts] = []
    models: list[ModelFacts] = []
    tolerances: list[Tolerance] = []
    gpus: list[dict[str, str]] = []
    selected: list[str] = []  # before sharding
    mine: list[str] = []
    missing: list[str] = []
    warnings: list[str] = []


def listed_as(target: Target) -> str:
    if target.pin.kind == "release":  # the same source; but what is listed for the archive is not the package's
        return target.pin.value
    alias = target.host.spec.known_as
    return build_name(alias) if alias and target.pin.kind not in ("build", "crate") else ""


def target_facts(target: Target) -> TargetFacts:
    facts = TargetFacts(name=target.name, pin=str(target.pin), runtime=target.runtime, launches=list(target.launches))
    if build := target.installed:
        facts = facts.but(build=build.identity, checksum=build.checksum, origin=build.origin)
    told = {
        "listed_as": listed_as(target),
        "serves": target.serves,
        "cpu_features": target.host.cpu_features.get(target.name),
    }
    return facts.but(**{key: value for key, value in told.items() if value})


def facts_of(resources: Resources) -> Facts:
    host = resources.host
    models = {**host.models_used, **({host.own_model.name: host.own_model} if host.own_model else {})}
    return Facts(
        targets=list(map(target_facts, resources.targets.values())),
        models=[
            ModelFacts(
                name=name,
                sha256=each.sha256,
                architecture=each.architecture,
                own=each == host.own_model or not each.is_probe,
            )
            for name, each in models.items()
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
    )


def content_of(path: Path) -> str:
    """A checksum of a file, or of the files in a folder."""
    if path.is_file():
        return sha256_of(path)
    members = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
    return digest(
        [
            (str(each), sha256_of(path / each))
            for each in members
            if not any(part.startswith((".", "__pycache__")) for part in each.parts)
        ]
    )


def settings_of(spec: Spec) -> Settings:
    inputs = {
        YOUR_TRACES: [spec.traces] if spec.traces else [],
        YOUR_CHECKS: spec.checks,
        YOUR_TEMPLATES: spec.templates,
    }
    line = spec.line and spec.line.on(spec.device)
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
        replaced=[*line.replaced, *(["the model"] if line.model and spec.model else [])] if line else [],
        inputs={
            name: digest([content_of(path) for path in paths if path.exists()])[:16]
            for name, paths in inputs.items()
            if paths
        },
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
