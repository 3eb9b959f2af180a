"""The spec itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinproof.builds.devices import CPU, Device
from pinproof.builds.pin import Pin
from pinproof.config.known_failures import KnownFailure
from pinproof.config.line import LaunchLine
from pinproof.config.own_commands import OwnCommands
from pinproof.config.preset import files_in_presets
from pinproof.config.targets import LLAMA
from pinproof.system import outlet

# The parts of a user's own stack. If one was asked for, some check of it must reach a verdict.
YOUR_MODEL, YOUR_TRACES, YOUR_CLIENT = "your model", "your traces", "your client"
YOUR_LINE, YOUR_CHECKS, YOUR_REFERENCE = "your launch line", "your checks", "the reference"
YOUR_TEMPLATES, YOUR_DRAFT_MODEL = "your templates", "your draft model"
YOUR_PROGRAM, YOUR_PROXY = "your program", "your proxy"
LINES_ANSWERS, LINES_PROMISES = "the answers under your launch line", "the promises under your launch line"
DEFAULT_ARTIFACTS = ".pinproof"
WORTH_A_RUN = 60  # fewer checks than this take less time than another pytest takes to start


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
    is_fixed: bool = False  # OLD ran another model, so nothing of its run is taken over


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
    line: LaunchLine | None = None  # of --server-args
    deployed: tuple[LaunchLine, ...] = ()  # those of deployment files
    deployment: tuple[Path, ...] = ()  # such files, if they were named
    client: str | None = None
    code_folder: Path | None = None  # where the client is looked for first: an earlier checkout
    commands: OwnCommands | None = None
    traces: Path | None = None
    checks: tuple[Path, ...] = ()
    templates: tuple[Path, ...] = ()
    reference: str | None = None
    thresholds: str | None = None
    asked: tuple[str, ...] = ()  # the parts of it that were named on the command line
    left_out: tuple[str, ...] = ()  # what was given and is not run, each with the reason
    gaps: tuple[str, ...] = ()  # likewise, where that keeps the run from being green
    sources: tuple[str, ...] = ()  # where the pins and the lines were found
    former_line: LaunchLine | None = None  # that a branch has changed: traces of its model replay under the new one

    # Which checks, and how.
    only: tuple[str, ...] = ()
    keyword: str | None = None
    is_typed: bool = False  # a user wrote these two, so a part that matches nothing is a mistake
    check_ids: tuple[str, ...] | None = None
    spares: bool = False  # of a large selection only the user's own parts run, and the report lists the rest
    first: tuple[str, ...] = ()  # the checks that are likeliest to fail
    repeats: Mapping[str, int] = field(default_factory=dict)  # how many times a check runs, each time on new servers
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
    known: tuple[KnownFailure, ...] = field(default=(), repr=False)  # the user's own list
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
    verbose: bool = False
    is_child: bool = False  # another command reads the report, and gives the verdict
    rerun: bool = False  # OLD runs, even if its results were kept

    @property
    def thorough(self) -> bool:
        return self.profile == "thorough"

    @property
    def has_attached_pin(self) -> bool:
        return any(pin.is_attached for pin in self.pins.values())

    @property
    def program(self) -> tuple[str, ...]:
        return self.commands.program if self.commands else ()

    @property
    def proxy(self) -> str:
        return self.commands.proxy_start if self.commands else ""

    @property
    def lines(self) -> tuple[LaunchLine, ...]:
        return (*([self.line] if self.line else []), *self.deployed)

    @property
    def main_line(self) -> LaunchLine | None:
        """The one for what runs only once: traces with no line of their own, and the speed gate."""
        return self.line or min(self.deployed, key=lambda line: not line.generates, default=None)

    def line_named(self, name: str) -> LaunchLine | None:
        return next((line for line in self.lines if line.name == name), self.main_line)

    @property
    def files(self) -> list[Path]:
        """The user's files and folders that a run reads."""
        given = (self.model, self.draft_model, *(line.model for line in self.lines))
        models = (Path(name.removeprefix("twin:")) for name in given if name)
        of_lines = (path for line in self.lines for path in (*line.files, *line.other_files, *files_in_presets(line)))
        client = [Path(self.client.rpartition(":")[0])] if self.client else []
        named = [self.known_file, *self.checks, *self.templates, *of_lines, *models, *client]
        return [*named, *filter(None, [self.traces])]

    def guard_outputs(self) -> None:
        """Tells this process's outlet what must not leave, where another process has read the options."""
        outlet.withhold_credentials(self.model, self.draft_model, self.reference)
        for line in filter(None, (*self.lines, self.former_line)):
            outlet.withhold(line.written.withheld)

    @property
    def inputs(self) -> list[str]:
        """All that the user gave. A verdict names each that no result has exercised."""
        given = {
            YOUR_LINE: self.lines,
            LINES_ANSWERS: self.lines,
            LINES_PROMISES: any(line.generates or line.is_router for line in self.lines),
            YOUR_MODEL: self.model,
            YOUR_DRAFT_MODEL: self.draft_model,
            YOUR_TRACES: self.traces,
            YOUR_CLIENT: self.client,
            YOUR_PROGRAM: self.program,
            YOUR_PROXY: self.proxy,
            YOUR_CHECKS: self.checks,
            YOUR_TEMPLATES: self.templates,
            YOUR_REFERENCE: self.reference,
        }
        return [name for name, value in given.items() if value]

    @property
    def folders_asked(self) -> list[str]:
        """Those that must each be verified: what --only names, or else what is relied on, of llama.cpp."""
        relied_on = self.scope.folders if not self.pins or LLAMA.name in self.pins else ()
        return list(self.only or (name for name in relied_on if name != "bench"))
