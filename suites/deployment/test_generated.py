"""Generated requests under your launch line."""

import pytest

from pinproof.checks.generated import Ledger, seeded, turns, under_a_line

pytestmark = [pytest.mark.option("server_args"), pytest.mark.needs("launch", "line-generates", "token-ids")]


@turns(4)
def test_scenario(deployment, spec, turn):
    """Under your launch line each request field takes effect, and the cache does not change a greedy reply."""
    deployment.require_answer(deployment.server)
    requests, ledger = under_a_line.drawn(under_a_line.fields_in_use(spec), seeded("line", spec.seed, turn)), Ledger()

    under_a_line.ask_all(deployment, requests, ledger)

    ledger.conclude()
