"""What a program's traffic shows of a build, and of the program."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from pinproof.checks.generated.ledger import Ledger, breach
from pinproof.checks.program.running import Run, server_for
from pinproof.checks.traces.generations import Replay
from pinproof.checks.traces.replay import replayed
from pinproof.checks.traces.replies import WRONG_SHAPE, Said, read_choices
from pinproof.checks.traces.store import EMBEDDINGS, RERANK, SYSTEMONE, Json, Recorded
from pinproof.checks.traces.structure import structural_fault
from pinproof.errors import Inconclusive, Kind, Unsupported, coded, tag
from pinproof.oracles.cases import ALIVE, TAKES_EFFECT
from pinproof.servers.clients import trial
from pinproof.servers.targets.engine import Engine

_OPENING, _MOST_REPLAYED = 300, 50


def _generations(run: Run) -> list[Recorded]:
    return [each for each in run.exchanges if each.status == 200 and each.path not in (EMBEDDINGS, RERANK, SYSTEMONE)]


def _choices(exchange: Recorded) -> list[Said]:
    with suppress(*WRONG_SHAPE):
        return list(read_choices(exchange.path, exchange.response, exchange.request).values())
    return []


def require_a_reply(run: Run) -> None:
    """Refusals and empty replies keep every constraint, and are alike on any two builds."""
    saids = (said for each in _generations(run) for said in _choices(each))
    if not any(each.status == 200 for each in run.exchanges):
        raise Inconclusive("no request of your program was served, so no reply was judged")
    if _generations(run) and not any(said.text or said.thought or said.tool_calls for said in saids):
        raise Inconclusive("every reply to your program is empty, so nothing was judged")


def judge_exchanges(run: Run, ledger: Ledger) -> None:
    """A case for each route, so that the two sides can be compared when a branch adds or drops a request."""
    for path in dict.fromkeys(each.path for each in run.exchanges):
        with ledger.case(path, f"your program's requests to {path}") as case:
            for exchange in (each for each in run.exchanges if each.path == path):
                said = json.dumps(exchange.response)[:200]
                if exchange.status != 200:
                    error = exchange.response.get("error") if isinstance(exchange.response, dict) else None
                    code = coded(f"http-{exchange.status}", error.get("message", "") if isinstance(error, dict) else "")
                    breach(case, ALIVE, code, f"a request gets HTTP {exchange.status}: {said}", Kind.REFUSED)
                elif exchange in _generations(run) and not (choices := _choices(exchange)):
                    breach(case, ALIVE, "wrong-shape", f"a reply has the wrong shape: {said}")
                elif exchange in _generations(run):
                    for fault in filter(None, (structural_fault(exchange.request, each, each) for each in choices)):
                        breach(case, TAKES_EFFECT, fault.what, str(fault))
            for why in (each for each in run.passed_over if path in each and ("failed" in each or "malformed" in each)):
                breach(case, ALIVE, why.partition(": ")[2], why)


def reuse_in(run: Run) -> Json:
    """The prompt tokens of its requests, how many came from the cache, and how many prompts start with the time."""
    counts = Counter[str]()
    for exchange in _generations(run):
        said = next(iter(_choices(exchange)), Said())
        if said.cached is not None and isinstance(said.prompt_tokens, int):
            counts.update(prompt_tokens=said.prompt_tokens, reused=said.cached)
        parts = (exchange.request.get(key) for key in ("system", "instructions", "messages", "input", "prompt"))
        opening = json.dumps(next(filter(None, parts), ""))[:_OPENING]
        counts.update(stamped=any(now in opening for now in run.clock))
    if not counts["prompt_tokens"]:
        raise Unsupported("no reply to your program says how much of its prompt came from the cache")
    return dict(counts)


def assert_answers_as_on_old(engine: Engine, run: Run, on_old: Json | None) -> None:
    """Each request is sent again at temperature 0. One that OLD got too must have OLD's answer."""
    exchanges = {
        (name := f"request {tag(each.path, each.request)}"): replace(each, where=name) for each in _generations(run)
    }
    if not (chosen := list(exchanges.values())[:_MOST_REPLAYED]):
        raise Unsupported("your program asks for no text")
    greedy: Json = {}
    trial.current().evidence |= {"greedy": greedy, "compared_with_old": on_old is not None}
    servers = [server_for(engine, each.path, each.request) for each in chosen]
    for server in dict.fromkeys(servers):
        mine = (each for each, its in zip(chosen, servers, strict=True) if its is server)
        replayed(Replay(server, makes_greedy=True, on_old=on_old, greedy=greedy), mine, "your program's traffic")
