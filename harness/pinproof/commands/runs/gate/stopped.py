"""What it means for the gate when a side cannot run a workload."""

from pinproof.errors import Inconclusive, PinproofError, Unsupported, Violation
from pinproof.results.records import SpeedCase
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.subjects import SubjectTarget
from pinproof.system.text import headline

_LACKING = (Unsupported, Inconclusive)


class Stopped(Exception):
    """What kept each side from running a workload."""

    def __init__(self, old: PinproofError | None, new: PinproofError | None) -> None:
        self.old, self.new = old, new


def _brief(error: PinproofError | None) -> str:
    return headline(str(error)).removesuffix("; its log ends:")


def _is_limited_by_its_pin(target: Target) -> bool:
    """What it cannot run then says nothing of the build."""
    build = target.installed
    return target.attached or (isinstance(target, SubjectTarget) and build is not None and not build.has_c_api)


def not_measured(name: str, stopped: Stopped, on_new: Target) -> SpeedCase:
    old, new = stopped.old, stopped.new
    if not old and isinstance(new, Unsupported) and _is_limited_by_its_pin(on_new):
        return SpeedCase(name=name, slower=False, skipped=f"on NEW, {_brief(new)}")
    if (
        new
        and not isinstance(old, Violation)
        and (isinstance(new, Violation) or (not old and isinstance(new, Unsupported)))
    ):
        return SpeedCase(name=name, slower=False, skipped=f"on NEW, {_brief(new)}", broken=True)
    # Only what OLD lacks is no gap: a crash, a hang or a build that does not start is one.
    lacking = isinstance(old, _LACKING) and (new is None or isinstance(new, _LACKING))
    side, error = ("NEW", new) if new and (old is None or isinstance(old, _LACKING)) else ("OLD", old)
    return SpeedCase(name=name, slower=False, skipped=f"on {side}, {_brief(error)}", unverified=not lacking)
