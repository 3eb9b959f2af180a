"""Judges a scenario: tells a fault from rounding, and shrinks what is news."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pinproof.checks.generated.ledger import Ledger, first_news
from pinproof.checks.generated.play import play
from pinproof.checks.generated.scenario import Scenario
from pinproof.errors import Unsupported
from pinproof.oracles.cases import SAME_ANSWER, Breach, Case
from pinproof.servers.clients import trial
from pinproof.servers.targets.engine import Engine

_COULD_BE_ROUNDING = f"{SAME_ANSWER}: text"
_SALTS = ("x", "y", "z")


def number_of(key: str) -> int:
    return int(key.partition(" ")[2] or 0)


def shrunk(scenario: Scenario, still_shows: Callable[[Scenario], bool], seconds: float) -> Scenario:
    """Takes away one flag, step or field after another, for as long as the last step shows the same."""
    deadline, tried = time.monotonic() + seconds, set[str]()
    while scenario.steps and time.monotonic() < deadline:
        for smaller in (each for each in scenario.smaller() if repr(each) not in tried):
            tried.add(repr(smaller))
            with suppress(Unsupported):
                if time.monotonic() > deadline or still_shows(smaller):
                    scenario = scenario if time.monotonic() > deadline else smaller
                    break
        else:
            break
    return scenario


def cause_of(smallest: Scenario) -> str:
    """Two differences that shrink to the same flags and fields are taken to have one cause."""
    return " ".join([*smallest.features, *(smallest.steps[-1].features if smallest.steps else ())])


def _showing(engine: Engine, scenario: Scenario, cause: str) -> Breach | None:
    trial.current().exchanges.clear()
    return next((each for each in play(engine, scenario)[-1].breaches if each.cause == cause), None)


def _drop_rounding(engine: Engine, scenario: Scenario, cases: list[Case]) -> None:
    """A text that parts by rounding does not part again at the same step when every prompt starts in another way."""
    doubtful = {
        case.key
        for case in cases
        if any(each.cause == _COULD_BE_ROUNDING for each in case.breaches) and case.firm is None
    }
    for salt in _SALTS:
        if doubtful:
            again = play(engine, replace(scenario.up_to(max(map(number_of, doubtful))), salt=salt))
            doubtful -= {case.key for case in again if any(each.cause == _COULD_BE_ROUNDING for each in case.breaches)}
    for case in (each for each in cases if each.key in doubtful):
        case.breaches, case.firm = [each for each in case.breaches if each.cause != _COULD_BE_ROUNDING], 0
        trial.current().note_rounding(f"{case.key} parted from a plain server, and on no other prompt")


def explore(engine: Engine, scenario: Scenario) -> None:
    __tracebackhide__ = True
    running, ledger = trial.current(), Ledger()
    ledger.cases = play(engine, scenario)
    exchanges = list(running.exchanges)
    _drop_rounding(engine, scenario, ledger.cases)
    if (news := first_news(ledger.cases)) and running.shrink_seconds:
        case, fault = news
        start = scenario.up_to(number_of(case.key))
        smallest = shrunk(start, lambda each: bool(_showing(engine, each, fault.cause)), 4 * running.shrink_seconds)
        if again := _showing(engine, smallest, fault.cause):
            fault.says = f"{again.says.rpartition(chr(10) + 'on ')[0]}\n{smallest}"
            fault.cause, exchanges = f"{fault.cause}; {cause_of(smallest)}", list(running.exchanges)
    running.exchanges.clear()
    running.exchanges.extend(each for each in exchanges if each.path != "/metrics" or "metrics" in str(news))
    ledger.conclude()
