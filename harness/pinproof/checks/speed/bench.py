"""pytest-benchmark cases that also give a ratio, and that never pass without measuring."""

from typing import Any

import pytest

from pinproof.checks.speed.ratio import Action, interleave
from pinproof.errors import CannotVerify
from pinproof.servers.clients import trial


class Bench:
    def __init__(self, request: pytest.FixtureRequest, seconds: float) -> None:
        config, self._seconds = request.config, seconds
        if hasattr(config, "workerinput"):
            raise CannotVerify("benchmarks need a quiet machine, and xdist runs other checks beside them: drop -n")
        self._benchmark: Any = request.getfixturevalue("benchmark")
        if self._benchmark.disabled:
            raise CannotVerify("pytest-benchmark is disabled, so nothing would be measured")
        baselines = getattr(getattr(config, "_benchmarksession", None), "compared_mapping", None) or {}
        if config.getoption("benchmark_compare") and not any(request.node.nodeid in run for run in baselines.values()):
            raise CannotVerify("--benchmark-compare found no saved run with this case; make one with --benchmark-save")

    def __call__(self, action: Action, *, over: Action, **figures: float) -> None:
        """Record the time of `action`, and its ratio to that of `over`."""
        found = interleave(action, over, self._seconds, until_decided=False)
        figures = {"ratio": found.ratio, "low": found.low, "high": found.high, **figures}
        trial.current().evidence["speed"] = {name: round(value, 3) for name, value in figures.items()}
        self._benchmark.extra_info.update(trial.current().evidence["speed"])
        self._benchmark.pedantic(action, rounds=min(found.pairs, 20), warmup_rounds=1)
