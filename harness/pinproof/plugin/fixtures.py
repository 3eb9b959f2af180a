"""The fixtures that checks ask for."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest
from syrupy.assertion import SnapshotAssertion

from pinproof.builds.pins import parse_pin
from pinproof.checks.golden import Golden
from pinproof.checks.speed.bench import Bench
from pinproof.config.spec import Spec
from pinproof.errors import Unsupported
from pinproof.plugin.runner import CHECK, RUNNER
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import REFERENCE
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.clients.systemone import SystemOne
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.deployment import Deployment
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.llmos import ClientRig
from pinproof.servers.targets.resources import Resources
from pinproof.servers.targets.subjects import Ik, Jev
from pinproof.servers.targets.tolerance import UNKNOWN_SERVER
from pinproof.system import resources
from pinproof.system.files import read_text

T = TypeVar("T", bound=Target)


@pytest.fixture
def run_resources(request: pytest.FixtureRequest) -> Resources:
    """The run's targets."""
    return request.config.stash[RUNNER].resources


@pytest.fixture
def spec(request: pytest.FixtureRequest) -> Spec:
    """What the run was asked to do."""
    return request.config.stash[RUNNER].spec


@pytest.fixture
def pinproof_target(request: pytest.FixtureRequest) -> Target:
    return request.config.stash[RUNNER].resources.targets[request.param.target]


def _of_kind(kind: type[T], target: Target, name: str, request: pytest.FixtureRequest) -> T:
    """The check's own target, or another of the run where it asks for two kinds."""
    others = request.config.stash[RUNNER].resources.targets.values()
    if not (found := next((each for each in (target, *others) if isinstance(each, kind)), None)):
        raise Unsupported(f"it also needs {name}, which this run does not have")
    return found


@pytest.fixture
def engine(pinproof_target: Target, request: pytest.FixtureRequest) -> Engine:
    """A llama-server build: `engine.server("hybrid", slots=4)` gives a running one."""
    return _of_kind(Engine, pinproof_target, "a llama-server", request)


@pytest.fixture
def deployment(engine: Engine, request: pytest.FixtureRequest) -> Deployment:
    """Your launch line on this build: `deployment.server` is running under it."""
    if not (line := engine.host.spec.line_named(request.node.stash[CHECK].line)):
        raise Unsupported("there is no launch line; pass --server-args")
    return Deployment(engine, line)


@pytest.fixture
def server(engine: Engine) -> LlamaServer:
    """llama-server on the model under test: yours, or else the attention probe."""
    return engine.server()


@pytest.fixture
def probe_server(engine: Engine) -> LlamaServer:
    """llama-server on the attention probe, whose every logprob is known."""
    return engine.server("attention")


@pytest.fixture
def scripted_server(engine: Engine) -> LlamaServer:
    """llama-server on the probe that writes what `want(...)` in its prompt asks for."""
    return engine.server("scripted")


@pytest.fixture
def jev(pinproof_target: Target, request: pytest.FixtureRequest) -> Jev:
    """The jev target: `jev.proxy("hybrid")` gives a running proxy."""
    return _of_kind(Jev, pinproof_target, "a jev proxy", request)


@pytest.fixture
def ik(pinproof_target: Target, request: pytest.FixtureRequest) -> Ik:
    """The ik crate: `ik.driver("hybrid")` gives a running driver."""
    return _of_kind(Ik, pinproof_target, "the ik crate", request)


@pytest.fixture
def judge(pinproof_target: Jev | Engine) -> Callable[[str | None], SystemOne]:
    """`judge(model)` is a /v1/systemone server: the proxy, and the build's own route where it has one."""
    return pinproof_target.proxy if isinstance(pinproof_target, Jev) else pinproof_target.native_systemone


@pytest.fixture
def reference(run_resources: Resources) -> SystemOne:
    """The /v1/systemone server that --reference names."""
    endpoint = run_resources.host.attach(REFERENCE, parse_pin(run_resources.spec.reference).value)
    return SystemOne(endpoint, UNKNOWN_SERVER)


@pytest.fixture
def llmos(engine: Engine, run_resources: Resources) -> Iterator[Callable[..., ClientRig]]:
    """`llmos(server, **constructor_options)` is the client under test, pointed at that server."""
    rigs: list[ClientRig] = []

    def make(server: LlamaServer, **options: Any) -> ClientRig:
        rigs.append(ClientRig(run_resources.client_class, server.endpoint, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.relay.close()


@pytest.fixture
def client_grammar(engine: Engine, run_resources: Resources) -> str:
    """The GBNF that the client under test uses."""
    path = getattr(run_resources.client_class(), "grammar_path", None)
    if path is None:
        raise Unsupported("the client has no grammar_path")
    assert Path(path).is_file(), f"the client's grammar {Path(path).name} does not exist"
    return read_text(Path(path))


@pytest.fixture(scope="session")
def grammars() -> dict[str, str]:
    """The files of fixtures/grammars by name, and `isa`."""
    paths = [*resources.GRAMMARS.rglob("*.gbnf"), resources.SUBJECTS / "llmos" / "isa.gbnf"]
    return {path.stem: read_text(path) for path in paths}


@pytest.fixture
def golden(request: pytest.FixtureRequest, snapshot: SnapshotAssertion) -> Golden:
    """`golden(name, trace)` compares with a stored trace; your own are kept in `goldens/` beside the test."""
    ours = request.path.resolve().is_relative_to(resources.SUITES)
    return Golden(snapshot, resources.GOLDENS if ours else request.path.parent / "goldens")


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Bench:
    """`bench(action, over=baseline)` records a time and a ratio."""
    return Bench(request, seconds=10 if request.config.stash[RUNNER].spec.thorough else 2)


@pytest.fixture
def on_old(request: pytest.FixtureRequest) -> Any:
    """In NEW's run of a diff, what this check put in `evidence["greedy"]` on OLD. Otherwise None."""
    return request.config.stash[RUNNER].spec.baseline.replies.get(trial.current().check_id)


@pytest.fixture
def fresh_text() -> Callable[[], str]:
    """Gives the start of a prompt that no cache has seen."""
    return trial.current().fresh_text


@pytest.fixture
def evidence() -> dict[str, Any]:
    """Put figures here, and they appear in the check's JSON result."""
    return trial.current().evidence
