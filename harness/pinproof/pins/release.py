"""Upstream's release archives by tag: for `release:` pins, and for builds that conda-forge lacks."""

import os
import platform
import re
import subprocess
import tarfile
import tempfile
import time
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinproof.devices import CUDA, DEVICES, Device
from pinproof.errors import BadInput, CannotVerify
from pinproof.pins.build import Build
from pinproof.pins.cache import Entry, cache_root, cached, digest, is_cached, sha256_of
from pinproof.pins.download import Unreachable, download
from pinproof.pins.pin import Pin
from pinproof.pins.source import build_tree, collect, git, prefix_build
from pinproof.progress import say

# Upstream pushes a tag before its archives, so that their absence holds for this long only.
ASK_AGAIN_SECONDS = 3600
# The CUDA 12.8 archive has machine code for these GPUs. For the others, the driver must compile its PTX.
_NATIVE_GPUS, _DRIVER_FOR_NATIVE, _DRIVER_FOR_PTX = ("8.6", "8.9", "12.0"), 525, 570


class NotPublished(BadInput):
    """Upstream has no such file."""


def repository() -> str:
    return os.environ.get("PINPROOF_RELEASES_URL", "https://github.com/ggml-org/llama.cpp").rstrip("/")


def tagged_builds() -> list[int]:
    tags = git(".", "ls-remote", "--tags", "--refs", repository(), "b*")
    return sorted(map(int, re.findall(r"refs/tags/b(\d+)$", tags, re.M)))


def source_name(pin: Pin) -> str:
    """A `release:` pin has an entry of its own, so that it never changes where the plain number comes from."""
    return f"sources/{'release' if pin.kind == 'release' else 'llama'}-b{pin.value}"


def archive_name(pin: Pin, device: str) -> str:
    return f"builds/release-b{pin.value}-{device}"


def is_installed(pin: Pin, device: str) -> bool:
    return is_cached(source_name(pin)) and is_cached(archive_name(pin, device))


def tag_source(pin: Pin) -> Entry:
    return cached(source_name(pin), lambda folder: _fetch([f"archive/refs/tags/b{pin.value}.tar.gz"], folder))


def install_release(pin: Pin, device: str) -> Build:
    """A plain number is compiled where no archive serves. A `release:` pin is the archive or nothing."""
    exact, had_source = pin.kind == "release", is_cached(source_name(pin))
    obstacle = why_unfit(DEVICES[device])
    if exact and obstacle:
        raise CannotVerify(f"{pin} cannot run here: {obstacle}; the pin {pin.value} compiles that tag instead")
    source = tag_source(pin)  # the binary archives hold no headers, so this is needed either way
    tree = next(source.path.glob("*/CMakeLists.txt"), source.path / "CMakeLists.txt").parent
    # A pin that is held to the source's checksum stays with it when the archives appear.
    if exact or not (obstacle or pin.sha256 == source.facts["sha256"]):
        entry = _archive(pin, DEVICES[device], tree, may_be_offline=had_source and not exact)
        if "sha256" in entry.facts:
            return _archive_build(pin, entry)
        obstacle = entry.facts["absent"]
        if exact:
            raise CannotVerify(f"{pin} has no {device} archive, or none yet: {obstacle}")
    if obstacle:
        say(f"b{pin.value} comes from its source, as {obstacle}")
    built, facts = build_tree(pin, tree, device), source.facts
    assert built.root
    return prefix_build(pin, built.root, pin.value, facts["sha256"], f"release source {facts['file']}")


def why_unfit(device: Device) -> str:
    """Why upstream's archives cannot run on this machine, if they cannot."""
    glibc = platform.libc_ver()[1]
    if tuple(map(int, re.findall(r"\d+", glibc))) < device.archive_glibc:
        return f"upstream's archives need glibc {'.'.join(map(str, device.archive_glibc))}, and this is {glibc}"
    # With no answer, the GPU is on another machine, or its absence is told elsewhere.
    if device is CUDA and (driver := re.match(r"\d+", "".join(_ask_driver("driver_version")[:1]))):
        kinds = _ask_driver("compute_cap")
        needed = _DRIVER_FOR_NATIVE if kinds and set(kinds) <= set(_NATIVE_GPUS) else _DRIVER_FOR_PTX
        if int(driver.group()) < needed:
            return f"upstream's archives need driver {needed} on this GPU, and this is {driver.group()}"
    return ""


def _ask_driver(field: str) -> list[str]:
    try:
        query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def _archive(pin: Pin, device: Device, tree: Path, may_be_offline: bool) -> Entry:
    """The unpacked archives, or an entry that says why there are none."""

    def make(prefix: Path) -> dict[str, Any]:
        try:
            return _install_binaries(f"b{pin.value}", device, tree, prefix)
        except (NotPublished, Unreachable) as absent:
            if isinstance(absent, Unreachable) and not may_be_offline:
                raise
            return {"absent": str(absent), "asked": time.time()}

    def is_stale(facts: dict[str, Any]) -> bool:
        recent = pin.kind != "release" and 0 <= time.time() - facts.get("asked", 0) < ASK_AGAIN_SECONDS
        return "sha256" not in facts and not recent

    return cached(archive_name(pin, device.name), make, is_stale)


def _archive_build(pin: Pin, entry: Entry) -> Build:
    facts = entry.facts
    build = prefix_build(pin, entry.path, str(pin), facts["sha256"], f"release {facts['file']}")
    if not (runtime := facts.get("runtime")):
        return build
    # The first archive's checksum alone is what earlier pins give.
    both, origin = digest(facts["sha256"], runtime["sha256"]), f"{build.origin} and {runtime['file']}"
    return replace(build, checksum=both, origin=origin, other_checksums=(build.checksum,))


def _install_binaries(tag: str, device: Device, tree: Path, prefix: Path) -> dict[str, Any]:
    machine = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    name = f"llama-{tag}-bin-ubuntu-{device.archive_label}{machine}"
    with tempfile.TemporaryDirectory(dir=cache_root(), prefix=".unpack-") as scratch:
        unpacked = Path(scratch)
        facts = _fetch([f"releases/download/{tag}/{name}{ending}" for ending in (".tar.gz", ".zip")], unpacked)
        if device.runtime_archive:
            facts["runtime"] = _fetch([f"releases/download/{tag}/{device.runtime_archive}{name}.tar.gz"], unpacked)
        server = next(unpacked.rglob("llama-server"), None)
        if server is None:
            raise CannotVerify(f"{facts['file']} holds no llama-server")
        collect(prefix, server, list(unpacked.rglob("lib*.so*")), tree)
    return facts


def _fetch(paths: list[str], folder: Path) -> dict[str, Any]:
    """Download and unpack the first of `paths` that exists."""
    for path in paths:
        archive = folder / path.rpartition("/")[2]
        if download(f"{repository()}/{path}", archive):
            facts = {"file": archive.name, "sha256": sha256_of(archive)}
            _unpack(archive, folder)
            archive.unlink()
            return facts
    raise NotPublished(f"{repository()}/{paths[0]} does not exist")


def _unpack(archive: Path, folder: Path) -> None:
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as entries:
                entries.extractall(folder)
        else:
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
                while members.fileobj and members.fileobj.read(1 << 20):  # gzip verifies its checksum at the end
                    pass
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise CannotVerify(f"the download {archive.name} is damaged: {error}") from None
