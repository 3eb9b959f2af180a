"""Your own program, run against the build. It is judged by its exit status and by its traffic."""

import pytest

from pinproof.checks import Hung, engaged, expect
from pinproof.checks.generated import Ledger
from pinproof.checks.program import assert_answers_as_on_old, judge_exchanges, require_a_reply, reuse_in, run_of

pytestmark = [pytest.mark.option("program"), pytest.mark.companion]


@pytest.fixture
def program(engine):
    return run_of(engine)


@pytest.fixture
def traffic(program):
    engaged(program.exchanges, "your program sent no request that pinproof can read, so it has verified nothing")
    return program


def test_program_succeeds(program, spec):
    """Your program ends in time, with exit status 0."""
    output = "\n".join(program.output.strip().splitlines()[-12:])
    if program.status is None:
        seconds = spec.commands.program_seconds
        raise Hung(f"your program has not ended after {seconds:g} s\n{output}", code="no-answer: program")

    expect(program.status == 0, f"your program exits with {program.status}\n{output}", f"exit-{program.status}")
    engaged(program.exchanges, "your program sent no request to OPENAI_BASE_URL, so it has verified nothing")


def test_program_is_served(traffic):
    """No request of your program gets an error, and each reply keeps to the request's schema, grammar and tools."""
    ledger = Ledger()

    judge_exchanges(traffic, ledger)

    ledger.conclude()
    require_a_reply(traffic)


def test_program_reuses_the_cache(traffic, evidence):
    """The server reuses about as much of your program's prompts from its cache as it did before."""
    require_a_reply(traffic)

    evidence["reuse"] = counts = reuse_in(traffic)

    expect(counts["reused"] < counts["prompt_tokens"], f"it counts {counts}", "cache-miscounted")


def test_program_gets_its_answers(engine, traffic, on_old):
    """At temperature 0, each request of your program gets the same reply as on the old build."""
    require_a_reply(traffic)

    assert_answers_as_on_old(engine, traffic, on_old)
