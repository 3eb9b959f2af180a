"""Generated scenarios of flags and requests break no general rule."""

import itertools

import pytest

from pinproof.checks import as_control, want
from pinproof.checks.generated import (
    ADDS_UP,
    OWN_KEY,
    Ledger,
    breach,
    dialects,
    explore,
    flat_template,
    misfits,
    require_service,
    routes,
    scenarios,
    surface,
    turns,
)

pytestmark = [pytest.mark.needs("probe", "launch", "token-ids"), pytest.mark.disruptive]


@pytest.fixture(autouse=True)
def control(engine):
    require_service(engine)


@turns(8)
@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=pytest.mark.concerns(*scenarios.traits(each))) for each in scenarios.NAMES]
)
def test_scenario(engine, spec, name, turn, evidence):
    """In any series of requests, the server survives, answers consistently, obeys each field and counts correctly."""
    evidence["scenario"] = [name, turn]

    explore(engine, scenarios.drawn(spec.seed, turn)[name])


def test_key_guards_each_route(engine):
    """With an API key set, each route that is not documented as public refuses a wrong key."""
    server, ledger = engine.server("attention", flags=("--api-key", OWN_KEY, "--metrics"), private=True), Ledger()
    server.endpoint.api_key = OWN_KEY
    with as_control():
        server.complete("High tide", 1)

    for name in (name for name, route in surface().routes.items() if not route.public):
        with ledger.case(name, name, about=name) as case:
            routes.guard(case, server.endpoint, name)

    ledger.conclude()


@pytest.mark.parametrize("dialect", ["text", "chat", "responses", "messages"])
def test_replies_fit_the_sdk_types(engine, dialect):
    """Each reply and stream event fits the official client's types, whether the turn ends or is cut off."""
    server, ledger = engine.server("attention", flags=flat_template()), Ledger()
    path = surface().routes_that_speak(dialect)[0].partition(" ")[2]

    for stream, prompt in itertools.product((False, True), (want("count"), "High tide")):
        with ledger.case(f"{stream} {prompt}", f"POST {path}{' stream' * stream}", about=dialect) as case:
            body = dialects.body_for(dialect, [prompt], {dialects.LIMIT: 6, "temperature": 0}, stream)
            said = dialects.read(dialect, server.endpoint.send("POST", path, body).accepted().body, stream)
            for misfit in dict.fromkeys(misfits(dialect, stream, said.documents)):
                breach(case, ADDS_UP, f"sdk-type: {misfit}", f"for the official client's types, the {misfit}")

    ledger.conclude()
