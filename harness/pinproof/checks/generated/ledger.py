"""Collects the cases of one check, so that a fault in one does not end the search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pinproof.errors import Crashed, Hung, Kind, Refused, Unsupported, Violation
from pinproof.oracles.cases import ALIVE, GENERATED, Breach, Case, as_evidence
from pinproof.servers.clients import trial
from pinproof.system.text import headline


@contextmanager
def judging(case: Case, about: str = "") -> Iterator[None]:
    """A refusal is the case's answer, and any other failure in the block is a breach. `about` ends each new code."""
    already = len(case.breaches)
    try:
        yield
    except Refused as refusal:
        case.refusal = refusal_of(refusal)
        if refusal.status >= 500:
            breach(
                case, ALIVE, refusal.failure.code, f"it gets HTTP {refusal.status}: {refusal.said[:200]}", Kind.REFUSED
            )
    except (Crashed, Hung) as failure:
        case.refusal = failure.failure.code
        breach(case, ALIVE, failure.failure.code, str(failure), failure.failure.kind)
    except Violation as failure:
        case.breaches.append(Breach(code=failure.failure.code, says=str(failure), kind=failure.failure.kind))
    for each in case.breaches[already:]:
        each.cause, each.says = each.code, f"{each.says}\n{case.sent}"
        each.code += f"; {about}" * bool(about)


def refusal_of(refusal: Refused) -> str:
    return f"HTTP {refusal.status}: {' '.join(refusal.said.split())[:160]}"


def breach(case: Case, rule: str, aspect: str, says: str, kind: Kind = Kind.WRONG) -> None:
    case.breaches.append(Breach(code=f"{rule}: {aspect}", says=says, kind=kind))


def first_news(cases: Sequence[Case]) -> tuple[Case, Breach] | None:
    """The first breach that no list explains."""
    is_known = trial.current().is_known
    return next(((case, each) for case in cases for each in case.breaches if not is_known(each.failure)), None)


class Ledger:
    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._exchanges: dict[str, list[trial.Exchange]] = {}

    @contextmanager
    def case(self, key: str, sent: str, about: str = "") -> Iterator[Case]:
        """One that depends on no other, so that its own exchanges reproduce it."""
        self.cases.append(case := Case(key=key, sent=sent))
        trial.current().exchanges.clear()
        with judging(case, about):
            yield case
        self._exchanges[key] = list(trial.current().exchanges) if case.breaches else []

    def conclude(self) -> None:
        """Fails with a fault that is not known, or else with one that is."""
        __tracebackhide__ = True
        running = trial.current()
        for each in (fault for case in self.cases for fault in case.breaches):
            each.known = running.is_known(each.failure)
        running.evidence |= {GENERATED: True} | as_evidence(self.cases)
        known = next(((case, each) for case in self.cases for each in case.breaches), None)
        if found := first_news(self.cases) or known:
            case, fault = found
            if exchanges := self._exchanges.get(case.key):
                running.exchanges.clear()
                running.exchanges.extend(exchanges)
            raise Violation.of(fault.failure, fault.says, {"cause": fault.cause})
        if all(case.refusal for case in self.cases):
            why = headline(self.cases[0].refusal) if self.cases else "none can be written"
            raise Unsupported(f"this build serves none of the cases: {why}")
