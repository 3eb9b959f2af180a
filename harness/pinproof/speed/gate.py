"""The speed gate: OLD and NEW run side by side and take turns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pinproof.errors import PinproofError
from pinproof.progress import say
from pinproof.speed.ratio import Action, Ratio, interleave
from pinproof.speed.workloads import GATED
from pinproof.targets.base import Target


def compare(workload: Callable[[Any], Action], old: Target, new: Target, seconds: float) -> tuple[Ratio, bool]:
    """A slowdown counts only if it shows again on new servers: one process can be unlucky in its memory layout."""

    def measure() -> Ratio:
        found = None
        try:
            found = interleave(workload(new), workload(old), seconds)
            return found
        finally:
            for target in (old, new):
                target.context.pool.end_check(suspect=found is None or found.slower)

    found = measure()
    return (again := measure(), again.slower) if found.slower else (found, False)


def run_gate(old: Mapping[str, Target], new: Mapping[str, Target], seconds: float) -> Iterator[dict[str, Any]]:
    """A result for each workload. One that either side cannot run says so."""
    for name, target in new.items():
        for title, workload in GATED[type(target)].items():
            case = {"name": f"{name} {title}", "slower": False}
            if type(old.get(name)) is not type(target):
                yield case | {"skipped": "the old pin has no such target"}
                continue
            say(f"timing {case['name']}")
            try:
                found, slower = compare(workload, old[name], target, seconds)
            except PinproofError as error:
                yield case | {"skipped": str(error).splitlines()[0]}
            else:
                figures = {key: round(value, 3) for key, value in asdict(found).items()}
                yield case | figures | {"slower": slower, "decided": found.decided}
