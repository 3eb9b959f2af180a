"""Which checks OLD must run. One that passes on NEW against a fixed reference cannot change the verdict."""

from pinproof.results.contrast import is_compared
from pinproof.results.defects.expectations import Expectations
from pinproof.results.gaps import judged_in
from pinproof.results.records import CheckResult, Report


def needed_on_old(new: Report, old: Report, expectations: Expectations) -> list[str]:
    """Of those that OLD has spared so far. Ask again once they have run, until there are none."""
    spared = set(old.spared)
    candidates = [check for check in new.checks if check.id in spared]

    def is_needed(check: CheckResult) -> bool:
        if check.outcome != "passed" or check.failures or is_compared(check, new):
            return True
        return bool(expectations.of(check, old.target(check.target), old.settings.device))  # a fix is shown

    needed = {check.id: check for check in candidates if is_needed(check)}
    # OLD too must verify something of each folder. If the quickest check of one does not, all of it runs.
    verified = {(each.promise, each.target) for each in judged_in(old)}
    tried = {(each.promise, each.target) for each in old.checks}
    quickest: dict[tuple[str, str], str] = {}
    for check in sorted(candidates, key=lambda each: each.seconds):
        folder = check.promise, check.target
        if folder not in verified and (folder in tried or quickest.setdefault(folder, check.id) == check.id):
            needed[check.id] = check
    return [check.id for check in candidates if check.id in needed]
