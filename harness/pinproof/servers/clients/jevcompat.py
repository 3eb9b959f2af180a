"""jevcompat, the peer suite for /v1/systemone."""

from pinproof.errors import Inconclusive
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import Endpoint


def run(endpoint: Endpoint) -> dict[str, tuple[str, str]]:
    """Each requirement's outcome (pass, fail or skip) and the reason."""
    from jevcompat import runner

    trial.current().requests += 1
    with trial.current().waiting_for_engine():
        report = runner.run(endpoint.url, key=endpoint.api_key or None, timeout=endpoint.timeout)
    endpoint.raise_if_dead("jevcompat")
    if report.aborted or report.case_errors:
        raise Inconclusive(f"jevcompat did not finish: {report.aborted or report.case_errors[0]}")
    return {
        each.id: (each.status, each.findings[0].message if each.findings else each.reason) for each in report.results
    }
