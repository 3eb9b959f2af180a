"""The image that each launch line runs, once all variables and overrides are applied. It is a pin too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinproof.builds.pin import Pin
from pinproof.config.line import LaunchLine
from pinproof.config.repository.pins import Move
from pinproof.config.repository.sites import Site
from pinproof.config.repository.spotting import sites_in
from pinproof.config.words import UNSET


def site_of(line: LaunchLine, sites: Sequence[Site] = ()) -> Site | None:
    """One of `sites` if the image is written out there."""
    if UNSET in line.image or not (found := sites_in("", f"image: {line.image}")) or found[0].text != line.image:
        return None
    file, _, number = line.origin.partition(":")
    own = replace(found[0], file=file, line=int(number) if number.isdigit() else 0, spans=(), owner=line.name)
    written = sorted((site for site in sites if site.text == line.image), key=lambda site: site.file != file)
    return written[0] if written else own


def moved_images(
    pairs: Sequence[tuple[LaunchLine, LaunchLine]], was: Sequence[Site], now: Sequence[Site]
) -> Iterator[Move]:
    """A branch can move a line to another image and edit no pin, as by removing an override."""
    for old, new in pairs:
        if old.image != new.image and (site := site_of(new, now)):
            yield Move(site_of(old, was), site)


def build_of(pin: Pin) -> str:
    """A mirror's copy keeps upstream's tag."""
    tagged = re.search(r":(?:\w+-)*b(\d{4,6})\b", str(pin)) if pin.is_image else None
    return str(pin.number or (tagged[1] if tagged else pin))
