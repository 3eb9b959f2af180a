"""Puts a verified bundle's builds and sources in the cache."""

import platform
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from pinproof.builds.bundle.archive import Bundle, PackedPin, Part
from pinproof.builds.bundle.pack import TREE
from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin
from pinproof.builds.pins.source import SourcePin
from pinproof.errors import CannotVerify
from pinproof.system.cache import cache_root, cached
from pinproof.system.progress import say


def install_bundle(bundle: Bundle) -> dict[str, Pin]:
    """Its pins, as this host spells them. Each entry appears whole or not at all, and an intact one is kept."""
    manifest, glibc = bundle.manifest, platform.libc_ver()[1]
    if manifest.machine != platform.machine():
        raise CannotVerify(f"{bundle.path} was packed on {manifest.machine}, and this is {platform.machine()}")
    for part in manifest.parts:
        if _version(part.glibc) > _version(glibc):
            say(f"{part.name} needs glibc {part.glibc}, and this is {glibc}; it will be compiled from its source")
        elif not part.is_python:
            cached(part.name, partial(_fill, bundle, part), partial(_is_a_note, part))
    return {each.target: _here(each) for each in manifest.pins}


def _fill(bundle: Bundle, part: Part, folder: Path) -> dict[str, object]:
    say(f"unpacking {part.name}")
    bundle.unpack(part, folder)
    return part.facts


def _is_a_note(part: Part, facts: dict[str, object]) -> bool:
    """That upstream had no archive, where the bundle has it."""
    return "sha256" in part.facts and "sha256" not in facts


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _here(packed: PackedPin) -> Pin:
    pin = SourcePin(str(cache_root() / packed.tree / TREE)) if packed.tree else parse_pin(packed.pin)
    return replace(pin, sha256=packed.sha256)
