"""Hypothesis against a live server: seeded by the run, sized by the profile, and shrinking for a bounded time.

A server has state, so a failure may not repeat. Hypothesis would call that flaky; here any failure counts, and the
last one seen is reported with its own exchanges.
"""

import functools
import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from pinproof.errors import Crashed, Hung
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.derive import smallest
from pinproof.servers.clients import trial


class _Enough(BaseException):
    """Leaves Hypothesis at once."""


class _Search:
    def __init__(self) -> None:
        self._failure: Exception | None = None
        self._exchanges: list[trial.Exchange] = []
        self._deadline = float("inf")

    def begin_example(self) -> None:
        if time.monotonic() >= self._deadline:
            raise _Enough
        trial.current().exchanges.clear()

    def record(self, failure: Exception) -> None:
        shrinkable = isinstance(failure, AssertionError) and not isinstance(failure, Crashed | Hung)
        if self._failure is None or isinstance(failure, AssertionError):
            self._failure, self._exchanges = failure, list(trial.current().exchanges)
        self._deadline = min(self._deadline, time.monotonic() + trial.current().shrink_seconds * shrinkable)

    def run(self, search: Callable[[hypothesis.settings], None], examples: int, **more: Any) -> None:
        __tracebackhide__ = True
        settings = hypothesis.settings(
            max_examples=examples * trial.current().scale,
            deadline=None,
            database=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            **more,
        )
        try:
            search(settings)
        except (_Enough, Exception):
            if self._failure is None:
                raise
        if self._failure:
            trial.current().exchanges.clear()
            trial.current().exchanges.extend(self._exchanges)
            raise self._failure from None


def given(
    examples: int = 6, /, **strategies: st.SearchStrategy[Any]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Like hypothesis.given with keywords. `examples` is for the quick profile; the thorough one runs more."""

    def decorate(check: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(check)
        def run(*instance: Any, **fixtures: Any) -> None:
            __tracebackhide__ = True
            search = _Search()

            def example(drawn: dict[str, Any]) -> None:
                search.begin_example()
                try:
                    check(*instance, **fixtures, **drawn)
                except UnsatisfiedAssumption:
                    raise
                except Exception as failure:
                    failure.add_note(f"example: {drawn!r}")
                    search.record(failure)
                    raise

            test = hypothesis.seed(trial.current().check_seed)(
                hypothesis.given(st.fixed_dictionaries(strategies))(example)
            )
            search.run(lambda settings: settings(test)(), examples)

        signature = inspect.signature(check)
        kept = [parameter for name, parameter in signature.parameters.items() if name not in strategies]
        run.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
        return run

    return decorate


class ServerMachine(RuleBasedStateMachine):
    """A state machine for `run_machine`. Rules append to `history`, which a failure then shows."""

    search: _Search

    def __init__(self) -> None:
        super().__init__()
        self.history: list[str] = []

    def settle(self) -> None:
        """Runs after each history that has not failed yet."""

    def teardown(self) -> None:
        try:
            if (failure := sys.exception()) is None:
                self.settle()
        except Exception as late:
            failure = late
            raise
        finally:
            if isinstance(failure, Exception) and not isinstance(failure, hypothesis.errors.HypothesisException):
                failure.add_note(f"example: {', '.join(self.history)}")
                self.search.record(failure)


def run_machine(make: Callable[[], ServerMachine], *, examples: int, steps: int) -> None:
    __tracebackhide__ = True
    search = _Search()

    @hypothesis.seed(trial.current().check_seed)
    def factory() -> ServerMachine:
        search.begin_example()
        machine = make()
        machine.search = search
        return machine

    def explore(settings: hypothesis.settings) -> None:
        run_state_machine_as_test(factory, settings=settings)  # type: ignore[arg-type]

    search.run(explore, examples, stateful_step_count=steps)


def search_grammar(gbnf: str, is_bad: Callable[[str], object], examples: int = 60) -> str | None:
    """The smallest string of the grammar for which `is_bad` is true, if the search finds one."""
    return smallest(parse_grammar(gbnf), is_bad, examples * trial.current().scale, trial.current().check_seed)
