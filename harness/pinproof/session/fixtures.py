"""The fixtures that checks ask for."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from syrupy.assertion import SnapshotAssertion

from pinproof import resources
from pinproof.checks.golden import Golden
from pinproof.checks.search import budget
from pinproof.clients.journal import journal
from pinproof.clients.llama import LlamaServer
from pinproof.clients.systemone import SystemOne
from pinproof.errors import Unsupported
from pinproof.files import read_text
from pinproof.pins.pin import parse_pin
from pinproof.session.runner import RUNNER
from pinproof.session.stage import Stage
from pinproof.speed.bench import Bench
from pinproof.targets.base import Target
from pinproof.targets.engine import Engine
from pinproof.targets.llmos import ClientRig
from pinproof.targets.subjects import Ik, Jev
from pinproof.targets.tolerance import UNKNOWN_SERVER


@pytest.fixture
def stage(request: pytest.FixtureRequest) -> Stage:
    """The run's options and targets."""
    return request.config.stash[RUNNER].stage


@pytest.fixture
def pinproof_target(request: pytest.FixtureRequest) -> Target:
    return request.config.stash[RUNNER].stage.targets[request.param]


@pytest.fixture
def engine(pinproof_target: Engine) -> Engine:
    """A llama-server build: `engine.server("hybrid", slots=4)` gives a running one."""
    return pinproof_target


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
def jev(pinproof_target: Jev) -> Jev:
    """The jev target: `jev.proxy("hybrid")` gives a running proxy."""
    return pinproof_target


@pytest.fixture
def ik(pinproof_target: Ik) -> Ik:
    """The ik crate: `ik.driver("hybrid")` gives a running driver."""
    return pinproof_target


@pytest.fixture
def judge(pinproof_target: Jev | Engine) -> Callable[[str | None], SystemOne]:
    """`judge(model)` is a /v1/systemone server: the proxy, and the build's own route where it has one."""
    return pinproof_target.proxy if isinstance(pinproof_target, Jev) else pinproof_target.native_systemone


@pytest.fixture
def reference(stage: Stage) -> SystemOne:
    """The /v1/systemone server that --reference names."""
    endpoint = stage.context.attach("reference", parse_pin(stage.plan.values.reference).value)
    return SystemOne(endpoint, UNKNOWN_SERVER)


@pytest.fixture
def llmos(engine: Engine, stage: Stage) -> Iterator[Callable[..., ClientRig]]:
    """`llmos(server, **constructor_options)` is the client under test, pointed at that server."""
    rigs: list[ClientRig] = []

    def make(server: LlamaServer, **options: Any) -> ClientRig:
        rigs.append(ClientRig(stage.client_class, server.endpoint, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.relay.close()


@pytest.fixture
def client_grammar(engine: Engine, stage: Stage) -> str:
    """The GBNF that the client under test uses."""
    path = getattr(stage.client_class(), "grammar_path", None)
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
def bench(request: pytest.FixtureRequest, stage: Stage) -> Bench:
    """`bench(action, over=baseline)` records a time and a ratio."""
    return Bench(request, seconds=10 if stage.plan.values.profile == "thorough" else 2)


@pytest.fixture
def fresh_text() -> Callable[[], str]:
    """Gives the start of a prompt that no cache has seen."""
    return budget.fresh_text


@pytest.fixture
def evidence() -> dict[str, Any]:
    """Put figures here, and they appear in the check's JSON result."""
    return journal.evidence
