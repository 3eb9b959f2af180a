"""A run's results, as they are stored. Keys that this release does not know are kept."""

from datetime import UTC, datetime
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from pinproof.devices import CPU

FORMAT = 1
OUTCOMES = ("passed", "failed", "known", "unsupported", "error")
LAUNCH_CHECK = "deployment/test_launch.py::test_line_starts"
GATE = "gate::"  # how a known failure names a case of the speed gate
Json = dict[str, Any]
Outcome = Literal["passed", "failed", "known", "unsupported", "error"]


def header(kind: str) -> Json:
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "kind": kind, "pinproof": metadata.version("pinproof"), "made": made}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def to_json(self) -> Json:
        return self.model_dump(exclude_unset=True)


class Listing(Record):
    """The entry of a list of known failures that covered a failure."""

    reason: str = ""
    upstream: str = ""
    own: bool = False


class Started(Record):
    launch: str = ""
    url: str = ""
    failed_to_start: bool = False


class ModelFile(Record):
    file: str
    sha256: str
    probe: str | None = None


class Reproduction(Record):
    servers: list[Started] = []
    models: list[ModelFile] = []
    requests: list[str] = []
    marks: list[list[str]] = []  # for each request, texts of its reply that show the fault
    expected: str = ""
    actual: str = ""
    omitted: int = 0
    patience: float = 600  # seconds to wait for a reply
    build: str = ""
    obtain: str = ""


class CheckResult(Record):
    id: str
    promise: str
    target: str
    outcome: Outcome
    raw: Outcome | None = None  # before known failures are applied
    statement: str = ""
    family: str = ""  # the architecture that it is about, if it is about one
    parts: list[str] = []  # of the user's own stack, that it verifies
    seconds: float = 0
    engine_seconds: float = 0
    requests: int = 0
    summary: str = ""
    message: str = ""
    evidence: Json = {}
    known: Listing | None = None
    reproduction: Reproduction | None = None
    replay: str = ""
    artifacts: str = ""
    reruns: "list[CheckResult]" = []

    @property
    def seen(self) -> str:
        """What happened, whatever any list says. Where `outcome` and `raw` disagree, the worse counts."""
        both = {self.outcome, self.raw}
        if both & {"failed", "known"}:
            return "failed"
        return next((each for each in ("error", "unsupported") if each in both), "passed")

    @property
    def said(self) -> str:
        return self.summary or self.message

    @property
    def attempts(self) -> "list[CheckResult]":
        return [self, *self.reruns]

    @property
    def failures(self) -> "list[CheckResult]":
        return [each for each in self.attempts if each.seen == "failed"]

    @property
    def starts_the_line(self) -> bool:
        return self.id.startswith(LAUNCH_CHECK)


class TargetFacts(Record):
    name: str
    pin: str
    runtime: str
    launches: list[str] = []
    build: str = ""
    listed_as: str = ""  # --known-as
    checksum: str = ""
    origin: str = ""
    cpu_features: list[str] = []  # that the build uses on this machine, such as AVX2
    serves: str = ""  # what an attached server says of its model


class ModelFacts(Record):
    name: str
    sha256: str
    architecture: str = ""
    own: bool = False


class Tolerance(Record):
    """Of one model with one set of launch options, in nats."""

    setup: str
    noise: float
    explained: float  # the most noise that the precision accounts for
    measured: float
    used: float


class Settings(Record):
    seed: int = 0
    profile: str = "quick"
    device: str = CPU.name
    model: str | None = None
    models: str | None = None
    client: str | None = None
    traces: str | None = None
    mutant: str | None = None
    k: str | None = None
    server_args: str | None = None
    replaced: list[str] = []  # in the launch line
    inputs: dict[str, str] = {}  # the checksums of traces, checks, templates and the client
    relies_on: list[str] = []
    families: list[str] = []
    measured_tolerance: float | None = None


class Asked(Record):
    targets: list[str] = []
    promises: list[str] = []
    parts: list[str] = []


class Shard(Record):
    index: int
    count: int
    selected: list[str]


class Hardware(Record):
    cpu: str = ""
    cores: int = 0
    memory_gib: float = 0
    system: str = ""
    gpus: list[dict[str, str]] = []


class Report(Record):
    pinproof: str = ""
    made: str = ""
    label: str = ""
    targets: list[TargetFacts]
    checks: list[CheckResult]
    models: list[ModelFacts] = []
    tolerances: list[Tolerance] = []
    settings: Settings = Settings()
    asked: Asked = Asked()
    shard: Shard | None = None
    hardware: Hardware | None = None
    partial: bool = False
    not_run: list[str] = []
    missing: list[str] = []  # why less was verified than was asked, where the checks do not show it
    warnings: list[str] = []
    seconds: float = 0
    kept: bool = False  # it was not run now, but read from the cache

    @property
    def title(self) -> str:
        """The pins, short enough for a column."""
        builds = {each.pin: each.build for each in self.targets if each.build and each.pin.startswith(("src:", "bin:"))}
        pins = [builds.get(each.pin, each.pin) for each in self.targets]
        return self.label or " + ".join(dict.fromkeys(pins)) or "nothing"

    def builds_of(self, target: str) -> list[str]:
        """The names under which its failures may be listed."""
        mine = [each for each in self.targets if each.name == target]
        return [name for each in mine for name in (each.build or each.pin, each.listed_as) if name]

    @property
    def used_tolerances(self) -> dict[str, float]:
        if self.tolerances or self.settings.measured_tolerance is None:
            return {each.setup: each.used for each in self.tolerances}
        return {"": self.settings.measured_tolerance}


class SpeedCase(Record):
    """A time or another cost, on NEW over OLD."""

    name: str
    slower: bool = False  # or worse, whatever the cost
    decided: bool = False
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    skipped: str = ""  # why it was not timed
    broken: bool = False  # NEW failed where OLD did not
    unverified: bool = False
    old: float | None = None  # these three, of a cost that is not timed in pairs
    new: float | None = None
    unit: str = ""
    accepted: str = ""  # the user's reason

    @property
    def id(self) -> str:
        return GATE + self.name

    @property
    def blocks(self) -> bool:
        return self.broken or (self.slower and not self.accepted)
