"""Tries the rule for builds that were never run, on reports of `pinproof check` for builds that were.

Each build is hidden from the observations in turn. The failures that are then not known are those that its first user
would have seen.
"""

import sys
from pathlib import Path

from pinproof.results.defects.expectations import Expectations, ruled
from pinproof.results.defects.observations import Observations, Observed, shipped_observations
from pinproof.results.storage import read_report


def shown(report):
    target, device = report.targets[0], report.settings.device
    hidden = Observed.of(target, device).label
    rule = Expectations(
        observations=Observations(each for each in shipped_observations().builds if each.label != hidden)
    )
    failed = [each.but(outcome="failed") for each in report.checks if each.seen == "failed"]
    red = [each for each in failed if ruled(each, rule.of(each, target, device)).outcome == "failed"]
    names = {found.source.name if (found := rule.explanation(each, device)) else each.id for each in red}
    return hidden, len(failed), len(red), ", ".join(sorted(names))


if __name__ == "__main__":
    print("| Build | Failures | Shown | Their defects |\n|", "--- |" * 4)
    for name in sys.argv[1:]:
        print("|", " | ".join(map(str, shown(read_report(Path(name))))), "|")
