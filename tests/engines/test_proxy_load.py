"""The jev proxy under sustained load."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from pinproof.oracles.distances import log_odds
from support import PROCESS, running

CLIENTS, REQUESTS, STATES = 16, 10_000, 50  # more states than the proxy keeps snapshots of


@pytest.fixture
def proxy():
    with running("serve", "jev", "--llama", 9222, *PROCESS) as (command, url):
        children = psutil.Process(command.pid).children()
        yield next(child for child in children if "subjects.jev" in child.cmdline()), url.removeprefix("http://")


def post(connection, state, questions):
    body = json.dumps({"model": "jev-latest", "state": state, "questions": questions})
    connection.request("POST", "/v1/systemone", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())


def ask_each(address, numbers):
    """The log-odds and usage for each. The question's id is the request's number, so a crossed reply lacks it."""
    with closing(http.client.HTTPConnection(address)) as connection:
        for number in numbers:
            case = number % STATES
            asked = {str(number): {"type": "noul", "instructions": "Late?"}}
            _, reply = post(connection, f"{case} {'nets ' * (case % 7)}", asked)
            yield case, log_odds(reply["answers"][str(number)]["noul"]), reply["usage"]["input_tokens"]


def test_many_clients_get_their_own_answers_in_flat_memory(proxy):
    process, address = proxy
    alone = {case: answer for case, *answer in ask_each(address, range(STATES))}
    assert len({round(odds, 1) for odds, _ in alone.values()}) > 5, "the states are too alike to show a crossing"

    def serve(numbers):
        with ThreadPoolExecutor(CLIENTS) as clients:
            shares = clients.map(lambda first: list(ask_each(address, numbers[first::CLIENTS])), range(CLIENTS))
        for case, odds, usage in (answer for share in shares for answer in share):
            assert [odds, usage] == pytest.approx(alone[case], abs=0.05)
        return process.memory_info().rss

    early, late = serve(range(2000)), serve(range(2000, REQUESTS))

    assert late - early < 16 << 20


@pytest.mark.parametrize(
    ("state", "options", "cause"),
    [("7; " * 80_000, 2, "tokens"), ("x", 26, "jobs"), ("7; " * 2000, 4, "together")],
    ids=["prompt", "jobs", "request"],
)
def test_request_over_a_limit_is_refused_before_any_decoding(proxy, state, options, cause):
    question = {"type": "choice", "criteria": dict.fromkeys("abcdefghijklmnopqrstuvwxyz"[:options])}
    # Decoding any of these would take minutes.
    with closing(http.client.HTTPConnection(proxy[1], timeout=30)) as connection:
        status, reply = post(connection, state, dict.fromkeys(map(str, range(1000)), question))

    assert status == 422 and cause in reply["detail"][0]["msg"]
