"""Upstream's release archives by tag: for `release:` pins, and for builds that conda-forge lacks."""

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

from pinproof.builds.devices import CUDA, Device
from pinproof.builds.download import Unreachable, download
from pinproof.builds.pin import Build, Pin
from pinproof.builds.tags import repository
from pinproof.builds.trees import collect, prefix_build
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.cache import Entry, cache_root, cached, digest, sha256_of

# Upstream pushes a tag before its archives, so that their absence holds for this long only.
ASK_AGAIN_SECONDS = 3600
# The CUDA 12.8 archive has machine code for these GPUs. For the others, the driver must compile its PTX.
_NATIVE_GPUS = ("8.6", "8.9", "12.0")
_DRIVER_FOR_NATIVE, _DRIVER_FOR_PTX, _DRIVER_FOR_CUDA_13 = 550, 570, 580  # the first can unpack compressed kernels
_OLDER_GLIBC, _NEWER_GLIBC = (2, 35), (2, 39)  # upstream builds on Ubuntu 22.04, and for CUDA and arm64 on 24.04


class NotPublished(BadInput):
    """Upstream has no such file."""


def machine() -> str:
    return {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def archive_name(number: str, device: str, cuda: str = "") -> str:
    return f"builds/release-b{number}-{device}" + cuda * (device == CUDA.name)


def _labels(device: Device, cuda: str) -> list[str]:
    """The parts of an archive's name that may say what it is for. That of CUDA 13 moves, so each minor is tried."""
    if device is not CUDA:
        return [f"{device.backend.lower()}-" if device.backend else ""]
    version = cuda or ("13" if machine() == "arm64" else "12.8")
    return [f"cuda-{version}-"] if "." in version else [f"cuda-{version}.{minor}-" for minor in range(9, -1, -1)]


def tag_source(entry: str, number: str) -> Entry:
    return cached(entry, lambda folder: fetch([f"{repository()}/archive/refs/tags/b{number}.tar.gz"], folder))


def tree_in(source: Entry) -> Path:
    return next(source.path.glob("*/CMakeLists.txt"), source.path / "CMakeLists.txt").parent


def why_unfit(device: Device, cuda: str = "") -> str:
    """Why upstream's archives cannot run on this machine, if they cannot."""
    glibc, oldest = platform.libc_ver()[1], _NEWER_GLIBC if device is CUDA or machine() == "arm64" else _OLDER_GLIBC
    if tuple(map(int, re.findall(r"\d+", glibc))) < oldest:
        return f"upstream's archives need glibc {'.'.join(map(str, oldest))}, and this is {glibc}"
    # With no answer, the GPU is on another machine, or its absence is told elsewhere.
    if device is CUDA and (driver := re.match(r"\d+", "".join(_ask_driver("driver_version")[:1]))):
        kinds = _ask_driver("compute_cap")
        needed = _DRIVER_FOR_NATIVE if kinds and set(kinds) <= set(_NATIVE_GPUS) else _DRIVER_FOR_PTX
        needed = _DRIVER_FOR_CUDA_13 if _labels(device, cuda)[0].startswith("cuda-13") else needed
        if int(driver.group()) < needed:
            return f"upstream's archives need driver {needed} on this GPU, and this is {driver.group()}"
    return ""


def _ask_driver(field: str) -> list[str]:
    try:
        query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def archive_build(
    pin: Pin, device: Device, source: Entry, cuda: str = "", *, may_be_offline: bool = False, insist: bool = False
) -> Build | str:
    """The unpacked archives, or why there are none. Their absence is remembered for a while, unless we `insist`."""

    def make(prefix: Path) -> dict[str, Any]:
        try:
            return _install_binaries(pin, device, cuda, tree_in(source), prefix)
        except (NotPublished, Unreachable) as absent:
            if isinstance(absent, Unreachable) and not may_be_offline:
                raise
            return {"absent": str(absent), "asked": time.time()}

    def is_stale(facts: dict[str, Any]) -> bool:
        recent = not insist and 0 <= time.time() - facts.get("asked", 0) < ASK_AGAIN_SECONDS
        return "sha256" not in facts and not recent

    entry = cached(archive_name(pin.value, device.name, cuda), make, is_stale)
    if "sha256" not in (facts := entry.facts):
        return str(facts["absent"])
    build = prefix_build(pin, entry.path, str(pin), facts["sha256"], f"release {facts['file']}")
    if not (runtime := facts.get("runtime")):
        return build
    # The first archive's checksum alone is what earlier pins give.
    both, origin = digest(facts["sha256"], runtime["sha256"]), f"{build.origin} and {runtime['file']}"
    return replace(build, checksum=both, origin=origin, other_checksums=(build.checksum,))


def _install_binaries(pin: Pin, device: Device, cuda: str, tree: Path, prefix: Path) -> dict[str, Any]:
    folder = f"{repository()}/releases/download/b{pin.value}"
    names = [f"llama-b{pin.value}-bin-ubuntu-{label}{machine()}" for label in _labels(device, cuda)]
    with tempfile.TemporaryDirectory(dir=cache_root(), prefix=".unpack-") as scratch:
        unpacked = Path(scratch)
        facts = fetch([f"{folder}/{name}{ending}" for ending in (".tar.gz", ".zip") for name in names], unpacked)
        server = next(unpacked.rglob("llama-server"), None)
        if server is None:
            raise CannotVerify(f"{facts['file']} holds no llama-server")
        collect(prefix, server, list(unpacked.rglob("lib*.so*")), tree)
    if device is CUDA:
        name = next(each for each in names if facts["file"].startswith(each))
        # NVIDIA's 600 MB are the same for every tag. Only a pin with a checksum needs its own tag's archive of them.
        shared = name if pin.sha256 else name.partition("-ubuntu-")[2]
        runtime = cached(f"builds/cudart-{shared}", lambda to: fetch([f"{folder}/cudart-{name}.tar.gz"], to))
        for library in runtime.path.rglob("lib*.so*"):
            (prefix / "bin" / library.name).unlink(missing_ok=True)
            (prefix / "bin" / library.name).hardlink_to(library.resolve())
        facts["runtime"] = {key: runtime.facts[key] for key in ("file", "sha256")}
    return facts


def fetch(addresses: list[str], folder: Path) -> dict[str, Any]:
    """Download and unpack the first of them that exists."""
    for address in addresses:
        archive = folder / address.rpartition("/")[2]
        if download(address, archive):
            facts = {"file": archive.name, "sha256": sha256_of(archive)}
            _unpack(archive, folder)
            archive.unlink()
            return facts
    raise NotPublished(f"{addresses[0]} does not exist")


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
