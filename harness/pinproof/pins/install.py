"""Any pin to its build."""

from pinproof.devices import CPU
from pinproof.errors import BadInput, CannotVerify
from pinproof.kinds import KINDS
from pinproof.pins import conda, release
from pinproof.pins.build import Build
from pinproof.pins.cache import is_cached
from pinproof.pins.crate import install_crate
from pinproof.pins.download import Unreachable
from pinproof.pins.local import local_binary
from pinproof.pins.pin import Pin
from pinproof.pins.source import install_source

PIN_KINDS = {name: kind.pins for name, kind in KINDS.items()}


def check_kind(target: str, pin: Pin) -> Pin:
    if pin.kind not in PIN_KINDS[target]:
        kinds = ", ".join("a build number" if kind == "build" else f"{kind}:" for kind in PIN_KINDS[target])
        raise BadInput(f"bad pin {pin} for {target}, which takes {kinds}")
    if pin.sha256 and pin.kind == "url":
        raise BadInput(f"{pin} cannot be held to a sha256: a running server's files cannot be seen")
    return pin


def install(pin: Pin, device: str = CPU.name) -> Build:
    match pin.kind:
        case "build":
            build = _published(pin, device)
        case "release":
            build = release.install_release(pin, device)
        case "crate":
            build = install_crate(pin, device)
        case "src":
            build = install_source(pin, device)
        case "bin":
            build = local_binary(pin)
        case _:  # an image's checksum is known only to a Docker engine
            return Build(pin, identity=str(pin), origin="attached" if pin.kind == "url" else "image")
    return verified(build)


def verified(build: Build) -> Build:
    """The build, if it has the checksum that its pin asks for."""
    pin = build.pin
    if pin.sha256 and pin.sha256 not in (build.checksum, *build.other_checksums):
        raise CannotVerify(f"{pin} ({build.origin}) has the checksum {build.checksum}, but {pin.sha256} is pinned")
    return build


def is_from_conda(pin: Pin, device: str) -> bool:
    """Where a build number comes from. What is installed decides first, so that a warm cache needs no network."""
    if is_cached(conda.entry_name(pin.value, device)):
        return True
    try:
        return not release.is_installed(pin, device) and conda.has_build(pin.value, device)
    except CannotVerify:
        if is_cached(release.source_name(pin)):  # as a source-only bundle leaves it
            return False
        raise


def published_numbers(kind: str, device: str, releases: bool = False) -> list[int]:
    """The builds that a pin of this kind can move to, oldest first."""
    packaged = conda.published_builds(device) if kind == "build" else []
    return sorted({*packaged, *(release.tagged_builds() if releases or kind == "release" else ())})


def _published(pin: Pin, device: str) -> Build:
    if is_from_conda(pin, device):
        return conda.install_llama(pin, device)
    try:
        return release.install_release(pin, device)
    except (release.NotPublished, Unreachable) as absent:
        nearest = sorted(conda.published_builds(device), key=lambda number: abs(number - int(pin.value)))[:3]
        raise BadInput(
            f"bad pin {pin}: conda-forge has no such {device} build of llama.cpp, and {absent}. "
            f"The nearest builds are {', '.join(map(str, sorted(nearest)))}"
        ) from None
