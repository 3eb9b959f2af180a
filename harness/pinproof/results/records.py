"""A run's results, as they are stored. Keys that this release does not know are kept."""

from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_serializer

from pinproof.builds.devices import CPU
from pinproof.config.spec import Spec
from pinproof.errors import Failure, Kind

FORMAT = 1
REVISION = 2  # of the keys within that format. It goes up when a verdict comes to need a new one
OUTCOMES = ("passed", "failed", "known", "unsupported", "error")
LAUNCH_CHECK = "deployment/test_launch.py::test_line_starts"
LACKS = "lacks"  # in the evidence of an unsupported check: the need that was not met
GATE = "gate::"  # how a known failure names a case of the speed gate
Json = dict[str, Any]
Outcome = Literal["passed", "failed", "known", "unsupported", "error"]


def header(kind: str) -> Json:
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "format": FORMAT,
        "revision": REVISION,
        "kind": kind,
        "pinproof": metadata.version("pinproof"),
        "made": made,
    }


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def to_json(self) -> Json:
        return self.model_dump(exclude_unset=True)


class Listing(Record):
    """The defect, or the entry of the user's list, that covered a failure."""

    name: str = ""
    workaround: str = ""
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
    files: list[ModelFile] = []  # the user's own, which the reader must supply
    variables: list[str] = []  # likewise
    requests: list[str] = []
    marks: list[list[str]] = []  # for each request, texts of its reply that show the fault
    overlaps: list[int] = []  # for each request, how many later ones were sent before it had ended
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
    on_own_model: bool = False
    line: str = ""  # the name of the deployed line that it ran under
    concerns: tuple[str, ...] = ()  # only a stack with all of these traits can meet what it finds
    by_default: bool = True  # a default run has this check, so that observed builds have a result for it
    failure: Failure | None = None
    further: "list[CheckResult]" = []  # the other new faults, where a diff has found several in one check
    not_shown: list[str] = []  # defects that it could have shown on this build, and did not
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

    @field_serializer("failure")
    def _as_plain_values(self, failure: Failure | None) -> Json | None:
        return vars(failure) | {"kind": failure.kind.value} if failure else None

    @property
    def seen(self) -> str:
        """What happened, whatever any list says. Where `outcome` and `raw` disagree, the worse counts."""
        both = {self.outcome, self.raw}
        if both & {"failed", "known"}:
            return "failed"
        return next((each for each in ("error", "unsupported") if each in both), "passed")

    @property
    def fault(self) -> Failure:
        """Its failure. Without one, what a diff can hold against it is that the build lacks the feature."""
        return self.failure if self.failure and self.seen == "failed" else Failure(Kind.REFUSED, self.seen)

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
    def is_yours(self) -> bool:
        return bool(self.parts or self.on_own_model)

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
    build_info: str = ""  # what a llama-server says of its build
    number: int | None = None  # about where a source tree stands among llama.cpp's build numbers

    @property
    def names(self) -> list[str]:
        """Those under which a user may list its failures."""
        return [name for name in (self.build or self.pin, self.listed_as) if name]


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


class Stack(Record):
    """What the user is known not to run. All else may affect them."""

    lacks: list[str] = []  # traits
    architectures: list[str] = []  # all that they run, if that is known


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
    traffic_fields: list[str] = []  # that the requests of the traces have
    relies_on: list[str] = []
    families: list[str] = []
    sources: list[str] = []  # where the pins and the lines were found
    deployed: list[str] = []  # the names of the lines from deployment files
    stack: Stack | None = None
    measured_tolerance: float | None = None


class Asked(Record):
    targets: list[str] = []
    promises: list[str] = []
    parts: list[str] = []  # each must get a verdict, whatever was selected
    inputs: list[str] = []  # each gets a verdict, or is named as not covered
    left_out: list[str] = []  # named as not covered, with the reason

    @classmethod
    def by(cls, spec: Spec) -> "Asked":
        named = {"targets": list(spec.named), "promises": spec.folders_asked, "parts": list(spec.asked)}
        return cls(**named, inputs=spec.inputs, left_out=list(spec.left_out))

    def and_also(self, inputs: Iterable[str], left_out: Iterable[str]) -> "Asked":
        more = {"inputs": [*self.inputs, *inputs], "left_out": [*self.left_out, *left_out]}
        return self.but(**{key: list(dict.fromkeys(names)) for key, names in more.items()})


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
    spared: list[str] = []  # selected on OLD, where no result of theirs could change the verdict
    missing: list[str] = []  # why less was verified than was asked, where the checks do not show it
    warnings: list[str] = []
    seconds: float = 0
    kept: bool = False  # it was not run now, but read from the cache

    @property
    def title(self) -> str:
        """The pins, short enough for a column."""
        builds = {each.pin: each.build for each in self.targets if each.build and "/" in each.pin}
        pins = [builds.get(each.pin, each.pin) for each in self.targets]
        return self.label or " + ".join(dict.fromkeys(pins)) or "nothing"

    def target(self, name: str) -> TargetFacts:
        return next((each for each in self.targets if each.name == name), TargetFacts(name=name, pin="", runtime=""))

    def without_tolerances(self) -> Self:
        return self.but(tolerances=[], settings=self.settings.but(measured_tolerance=None))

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
