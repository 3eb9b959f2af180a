"""Shows how far a run has come."""

from collections import Counter, defaultdict

from pinproof.plugin.facts import Facts
from pinproof.results.records import CheckResult
from pinproof.results.report.summary import tally
from pinproof.system.progress import LONGEST_SILENCE, Ticker, say


def group_of(check_id: str) -> tuple[str, str]:
    """Its folder and its target."""
    return check_id.partition("/")[0].partition("::")[0], check_id.partition("[")[2].partition("-")[0].rstrip("]")


class Tracker:
    def __init__(self, facts: Facts, quiet: bool, shown: bool) -> None:
        """A `quiet` one shows counts, and no results. Under plain pytest, which has its own, none is `shown`."""
        self._quiet, self._shown, self._total = quiet, shown, len(facts.mine)
        self._pins = {target.name: target.pin for target in facts.targets}
        self._left = Counter(map(group_of, facts.mine))
        self._done: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
        title = " + ".join(dict.fromkeys(self._pins.values()))
        self._ticker = Ticker(f"checking {title}", LONGEST_SILENCE - 5, announced=False)

    @property
    def targets_left(self) -> set[str]:
        return {target for (_, target), count in self._left.items() if count > 0}

    def note(self, check: CheckResult) -> None:
        group = group_of(check.id)
        self._done[group].append(check)
        self._left[group] -= 1
        if not self._shown:
            return
        done = self._total - self._left.total()
        self._ticker.update(f"{done} of {self._total}", done, self._total)
        if check.outcome == "failed" and not self._quiet:
            say(f"FAILED {check.id}")
        if not self._left[group] and not self._quiet:
            say(f"{check.target} {self._pins[check.target]} {group[0]}: {tally(self._done[group])}")

    def close(self) -> None:
        self._ticker.close()
