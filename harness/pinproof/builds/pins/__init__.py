"""The kinds of pin. Each is a class in a file of its own."""

from pathlib import Path

from pinproof.builds.pin import Pin
from pinproof.builds.pins.archive import ArchivePin
from pinproof.builds.pins.binary import BinaryPin
from pinproof.builds.pins.commit import CommitPin
from pinproof.builds.pins.crate import CratePin
from pinproof.builds.pins.crate_checkout import CrateCheckoutPin
from pinproof.builds.pins.image import ImagePin
from pinproof.builds.pins.number import NumberPin
from pinproof.builds.pins.pypi import PypiPin
from pinproof.builds.pins.release import ReleasePin
from pinproof.builds.pins.source import SourcePin
from pinproof.builds.pins.stable import StablePin
from pinproof.builds.pins.url import UrlPin
from pinproof.errors import BadInput

PIN_KINDS: tuple[type[Pin], ...] = (
    *(NumberPin, StablePin, CommitPin, ReleasePin, ArchivePin, PypiPin),
    *(CratePin, CrateCheckoutPin, BinaryPin, SourcePin, ImagePin, UrlPin),
)
SPELLINGS = ", ".join(kind.spelling for kind in PIN_KINDS[:-1]) + f" or {PIN_KINDS[-1].spelling}"


def parse_pin(spelled: object, base: Path | None = None) -> Pin:
    """A relative path in it starts from `base`."""
    text = str(spelled).strip()
    prefix, _, value = text.partition(":") if ":" in text[1:] else ("", "", text)
    prefix = prefix.strip().lower()
    for kind in PIN_KINDS:
        if kind.prefix == prefix and value.strip() and (pin := kind.parse(value.strip(), base)):
            return pin
    for kind in PIN_KINDS:
        if pin := kind.recognise(text):
            return pin
    hint = f"write url:{text}" if prefix in ("http", "https") else f"a pin is {SPELLINGS}"
    raise BadInput(f"bad pin {text!r}: {hint}")


def pin_for(target: str, pin: Pin) -> Pin:
    """The pin, if that target can take it."""
    if target not in pin.targets:
        kinds = ", ".join(kind.spelling for kind in PIN_KINDS if target in kind.targets)
        raise BadInput(f"bad pin {pin} for {target}, which takes {kinds}")
    if pin.sha256 and pin.is_attached:
        raise BadInput(f"{pin} cannot be held to a sha256: a running server's files cannot be seen")
    return pin
