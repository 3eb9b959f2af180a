"""What it means for the gate when a side cannot run a workload."""

from pinproof.errors import Inconclusive, PinproofError, Unsupported, Violation
from pinproof.symptoms import headline
from pinproof.verdicts.records import SpeedCase

_LACKING = (Unsupported, Inconclusive)


class Stopped(Exception):
    """What kept each side from running a workload."""

    def __init__(self, old: PinproofError | None, new: PinproofError | None) -> None:
        self.old, self.new = old, new


def not_measured(name: str, stopped: Stopped) -> SpeedCase:
    old, new = stopped.old, stopped.new
    if (
        new
        and not isinstance(old, Violation)
        and (isinstance(new, Violation) or (not old and isinstance(new, Unsupported)))
    ):
        return SpeedCase(name=name, slower=False, skipped=f"on NEW, {headline(str(new))}", broken=True)
    # Only what OLD lacks is no gap: a crash, a hang or a build that does not start is one.
    lacking = isinstance(old, _LACKING) and (new is None or isinstance(new, _LACKING))
    side, error = ("NEW", new) if new and (old is None or isinstance(old, _LACKING)) else ("OLD", old)
    return SpeedCase(name=name, slower=False, skipped=f"on {side}, {headline(str(error))}", unverified=not lacking)
