"""Builds that conda-forge lacks, from upstream's release archives by tag."""

import os
import platform
import re
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import httpx

from pinproof.devices import DEVICES, Device
from pinproof.errors import BadInput, CannotVerify
from pinproof.pins.build import Build
from pinproof.pins.cache import cache_root, cached, is_cached, sha256_of
from pinproof.pins.pin import Pin
from pinproof.pins.source import build_tree, collect, git, prefix_build
from pinproof.progress import Ticker


class NotPublished(BadInput):
    """Upstream has no such file, or cannot be asked."""


def repository() -> str:
    return os.environ.get("PINPROOF_RELEASES_URL", "https://github.com/ggml-org/llama.cpp").rstrip("/")


def tagged_builds() -> list[int]:
    tags = git(".", "ls-remote", "--tags", "--refs", repository(), "b*")
    return sorted(map(int, re.findall(r"refs/tags/b(\d+)$", tags, re.M)))


def is_installed(number: str) -> bool:
    return is_cached(f"sources/llama-b{number}")


def install_release(pin: Pin, device: str) -> Build:
    tag = f"b{pin.value}"
    # The binary archives hold no headers, so the source is needed either way.
    source = cached(f"sources/llama-{tag}", lambda folder: _fetch([f"archive/refs/tags/{tag}.tar.gz"], folder))
    tree = next(source.path.glob("*/CMakeLists.txt"), source.path / "CMakeLists.txt").parent
    entry = cached(
        f"builds/release-{tag}-{device}", lambda prefix: _install_binaries(tag, DEVICES[device], tree, prefix)
    )
    facts = entry.facts or source.facts
    if entry.facts:
        return prefix_build(pin, entry.path, pin.value, facts["sha256"], f"release {facts['file']}")
    built = build_tree(pin, tree, device)
    assert built.root
    return prefix_build(pin, built.root, pin.value, facts["sha256"], f"release source {facts['file']}")


def _install_binaries(tag: str, device: Device, tree: Path, prefix: Path) -> dict[str, Any]:
    """No facts means that this release has no archive for this machine, and is to be built from source."""
    machine = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    name = f"llama-{tag}-bin-ubuntu-{device.archive_label}{machine}"
    if tuple(map(int, re.findall(r"\d+", platform.libc_ver()[1]))) < device.archive_glibc:
        return {}
    with tempfile.TemporaryDirectory(dir=cache_root(), prefix=".unpack-") as scratch:
        unpacked = Path(scratch)
        try:
            facts = _fetch([f"releases/download/{tag}/{name}{ending}" for ending in (".tar.gz", ".zip")], unpacked)
            if device.runtime_archive:
                _fetch([f"releases/download/{tag}/{device.runtime_archive}{name}.tar.gz"], unpacked)
        except NotPublished as absent:
            if absent.__cause__:  # not an answer from upstream, so nothing to remember
                raise
            return {}
        server = next(unpacked.rglob("llama-server"), None)
        if server is None:
            raise CannotVerify(f"{facts['file']} holds no llama-server")
        collect(prefix, server, list(unpacked.rglob("lib*.so*")), tree)
    return facts


def _fetch(paths: list[str], folder: Path) -> dict[str, Any]:
    """Download and unpack the first of `paths` that exists."""
    for path in paths:
        archive = folder / path.rpartition("/")[2]
        if _download(f"{repository()}/{path}", archive):
            facts = {"file": archive.name, "sha256": sha256_of(archive)}
            _unpack(archive, folder)
            archive.unlink()
            return facts
    raise NotPublished(f"{repository()}/{paths[0]} does not exist")


def _download(url: str, target: Path) -> bool:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=httpx.Timeout(60, connect=15)) as response:
            if response.status_code == 404:
                return False
            response.raise_for_status()
            ticker = Ticker(f"downloading {url}", interval=3)
            total = int(response.headers.get("Content-Length", 0)) >> 20
            with target.open("wb") as stream:
                for chunk in response.iter_bytes():
                    stream.write(chunk)
                    ticker.update(f"{stream.tell() >> 20} of {total or '?'} MB")
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise NotPublished(f"{repository()} cannot be reached ({error})") from error
    except httpx.HTTPError as error:
        raise CannotVerify(f"the download of {url} failed: {str(error).splitlines()[0]}") from None
    return True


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
