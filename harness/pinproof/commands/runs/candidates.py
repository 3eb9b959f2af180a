"""Which builds `bump` tries. Upstream makes hundreds a month, so it tries a few."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from pinproof.builds import tags
from pinproof.builds.pin import Pin
from pinproof.builds.pins.number import NumberPin
from pinproof.builds.pins.stable import StablePin
from pinproof.errors import CannotVerify

TRIES, _STABLE_TRIES = 6, 2


def stable_after(pinned: Pin) -> list[Pin]:
    """Newest first. There are none where upstream is out of reach."""
    with suppress(CannotVerify):
        number = pinned.numbered.number if isinstance(pinned, StablePin) else pinned.number
        newer = sorted((each for each in tags.stable_releases().items() if number and each[0] > number), reverse=True)
        kind = type(pinned) if type(pinned).prefix == "release" else NumberPin
        return [StablePin(tag) if isinstance(pinned, StablePin) else kind(str(build)) for build, tag in newer]
    return []


def in_turn(stable: list[Pin], newer: list[Pin], tries: int, is_safe: Callable[[Pin], bool]) -> Iterator[Pin]:
    """`newer` is oldest first, and `is_safe` is asked only of a build that has been given."""
    for pin in stable[: min(_STABLE_TRIES, tries)]:
        yield pin
        tries -= 1
        if is_safe(pin):
            return
    left = [pin for pin in newer if pin not in stable[:_STABLE_TRIES]]
    is_first = True
    while left and tries:
        # Faults come and go, so a bad build says nothing of the one before it. Only a long list is halved.
        at = len(left) - 1 if is_first or len(left) <= tries else len(left) // 2
        yield left[at]
        left, tries, is_first = left[at + 1 :] if is_safe(left[at]) else left[:at], tries - 1, False
