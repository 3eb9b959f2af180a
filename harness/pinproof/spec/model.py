"""The spec itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinproof.devices import CPU, Device
from pinproof.kinds import LLAMA
from pinproof.known import KnownFailure
from pinproof.pins.pin import Pin
from pinproof.spec.line import LaunchLine

# The parts of a user's own stack. If one was asked for, some check of it must reach a verdict.
YOUR_MODEL, YOUR_TRACES, YOUR_CLIENT = "your model", "your traces", "your client"
YOUR_LINE, YOUR_CHECKS, YOUR_REFERENCE, YOUR_TEMPLATES = (
    "your launch line",
    "your checks",
    "the reference",
    "your templates",
)


@dataclass(frozen=True)
class Scope:
    """What a user relies on. Empty means everything."""

    folders: tuple[str, ...] = ()
    families: tuple[str, ...] = ()


@dataclass(frozen=True)
class Baseline:
    """What OLD's run found, that NEW's is judged by."""

    tolerances: Mapping[str, float] = field(default_factory=dict)  # in nats, by the setup they were measured on
    replies: Mapping[str, Any] = field(default_factory=dict)  # the greedy forms of sampled requests, by check id
    pins: Mapping[str, str] = field(default_factory=dict, compare=False)  # OLD's, by target


@dataclass(frozen=True)
class ReportFiles:
    json: str | None = None
    junit: str | None = None
    markdown: str | None = None
    html: str | None = None


@dataclass(frozen=True)
class Spec:
    # What is verified.
    pins: Mapping[str, Pin] = field(default_factory=dict)  # by target; a guest is here only when it is attached
    named: tuple[str, ...] = ()  # the targets that were asked for by name
    device: Device = CPU
    runtime: str = "auto"

    # The user's own stack.
    model: str | None = None
    models: str = "probes"  # probes, own or both
    draft_model: str | None = None
    line: LaunchLine | None = None
    client: str | None = None
    traces: Path | None = None
    checks: tuple[Path, ...] = ()
    templates: tuple[Path, ...] = ()
    reference: str | None = None
    thresholds: str | None = None
    asked: tuple[str, ...] = ()  # the parts of it that were named on the command line

    # Which checks, and how.
    only: tuple[str, ...] = ()
    keyword: str | None = None
    check_ids: tuple[str, ...] | None = None
    shard: tuple[int, int] | None = None
    profile: str = "quick"
    seed: int = 0
    shrink: bool = True
    workers: str | None = None
    allow_crashes: bool = False
    fresh_servers: bool = False
    request_timeout: float | None = None
    mutant: str | None = None

    # How results are judged.
    known: tuple[KnownFailure, ...] = field(default=(), repr=False)
    known_as: str | None = None
    scope: Scope = Scope()
    baseline: Baseline = Baseline()

    # Files.
    folder: Path = Path()  # the project's: ids of the user's checks start from it
    pins_file: Path | None = None  # if one was named
    known_file: Path = Path("known-failures.toml")
    artifacts: str | None = None
    saves_failures: bool = True
    reports: ReportFiles = ReportFiles()
    quiet: bool = False
    rerun: bool = False  # OLD runs, even if its results were kept

    @property
    def thorough(self) -> bool:
        return self.profile == "thorough"

    @property
    def folders_asked(self) -> list[str]:
        """Those that must each be verified: what --only names, or else what is relied on, of llama.cpp."""
        relied_on = self.scope.folders if not self.pins or LLAMA.name in self.pins else ()
        return list(self.only or (name for name in relied_on if name != "bench"))
