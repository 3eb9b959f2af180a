"""Gathers what a set of pins needs, and writes the bundle."""

import lzma
import os
import platform
import tarfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pinproof.builds import conda, upstream, vulkan
from pinproof.builds.bundle import packages
from pinproof.builds.bundle.archive import Manifest, PackedPin, Part, write_bundle
from pinproof.builds.devices import Device
from pinproof.builds.interpreter import HEADERS_ENTRY, packaged_interpreter
from pinproof.builds.pin import Pin
from pinproof.builds.trees import fingerprint
from pinproof.errors import BadInput
from pinproof.system.cache import MANIFEST, Entry, cache_root, cached, digest, read_entry, sha256_of
from pinproof.system.progress import say

TREE = "tree"  # the folder in a src: pin's entry
_DATE = 1_600_000_000  # of every file: ninja does not build from files that a slow clock puts in the future
_SMALLEST = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 32 << 20}]
_QUICKEST = [{"id": lzma.FILTER_LZMA2, "preset": 0}]  # for binaries by the gigabyte


@dataclass(frozen=True)
class Content:
    part: Part
    files: Mapping[str, Path]
    keeps_links: bool = True


def pack(
    path: Path, pins: Mapping[str, Pin], device: Device, python: str, source_only: bool, settings: Sequence[str] = ()
) -> dict[str, int]:
    """The packed size of each part."""
    if source_only and device.in_software:
        raise BadInput(f"{device} is itself a binary, so it cannot be in a source-only bundle")
    machine, packed, contents = platform.machine(), list[PackedPin](), list[Content]()
    # Pins that cannot be packed say so before any other is built.
    for target, pin in sorted(pins.items(), key=lambda item: item[1].is_compiled(device.name)):
        freight = pin.freight(device.name, source_only)
        tree = _of_tree(pin, freight.tree) if freight.tree else None
        packed.append(PackedPin(target, str(freight.pin or pin), pin.sha256, tree.part.name if tree else ""))
        contents += [*([tree] if tree else []), *(_of_entry(read_entry(name)) for name in freight.sources)]
        if freight.build and freight.build.root:
            entry = read_entry(str(freight.build.root.relative_to(cache_root())))
            contents.append(_of_entry(entry, platform.libc_ver()[1] if freight.is_compiled else ""))
    if any(pin.subject_of != target for target, pin in pins.items()):
        upstream.upstream_file("")
        contents.append(_of_entry(read_entry(upstream.ENTRY)))
    contents += [_of_lavapipe()] if device.in_software else []
    interpreter = packaged_interpreter()
    contents += [
        Content(Part(HEADERS_ENTRY, {}), _files_in(interpreter.headers))
        if source_only
        else _of_entry(read_entry(conda.PYTHON_ENTRY)),
        Content(Part("python/packages", {}), _files_in(packages.packages(python, machine).path)),
        Content(Part("python/pinproof", {}), packages.own_files(), keeps_links=False),
    ]
    parts = {content.part.name: content for content in contents}
    with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as threads:
        archives = dict(zip(parts, threads.map(_compressed, parts.values()), strict=True))
    listed = tuple(content.part for content in parts.values())
    version = metadata.version("pinproof")
    manifest = Manifest(version, python, machine, device.name, source_only, tuple(packed), listed, tuple(settings))
    write_bundle(path, manifest, archives, packages.program())
    return {name: archive.stat().st_size for name, archive in archives.items()}


def _of_tree(pin: Pin, tree: Path) -> Content:
    """The files that make its identity, so that the same known failures apply on the host."""
    checksum = digest(files := fingerprint(tree))
    if pin.sha256 not in ("", checksum):
        raise BadInput(f"{pin} has the checksum {checksum}, but {pin.sha256} is pinned")
    part = Part(f"sources/tree-{checksum[:12]}", {})
    return Content(part, {f"{TREE}/{name}": tree / name for name in files}, keeps_links=False)


def _of_lavapipe() -> Content:
    """Its manifest names the driver by this machine's path. The loader takes one from the manifest's folder too."""
    content = _of_entry(entry := vulkan.lavapipe())
    manifest = next(entry.path.glob("share/vulkan/icd.d/lvp_icd*.json"))
    text = manifest.read_text().replace(str(entry.path), os.path.relpath(entry.path, manifest.parent))

    def make(folder: Path) -> None:
        (folder / manifest.name).write_text(text)

    movable = cached(f"bundles/lavapipe-{digest(text)[:12]}", make).path / manifest.name
    return Content(content.part, {**content.files, str(manifest.relative_to(entry.path)): movable})


def _of_entry(entry: Entry, glibc: str = "") -> Content:
    return Content(Part(str(entry.path.relative_to(cache_root())), entry.facts, glibc), _files_in(entry.path))


def _files_in(folder: Path) -> dict[str, Path]:
    found = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)): path for path in found if path != folder / MANIFEST}


def _compressed(content: Content) -> Path:
    """Kept in the cache: after a pin bump, only the new build is compressed."""
    name, files = content.part.name, dict(sorted(content.files.items()))

    def described(path: Path) -> object:
        is_link = content.keeps_links and path.is_symlink()
        return os.readlink(path) if is_link else (sha256_of(path), path.stat().st_mode & 0o100)

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(mtime=_DATE, uid=0, gid=0, uname="", gname="", deep=False)

    def make(folder: Path) -> None:
        say(f"compressing {name}")
        filters = _QUICKEST if name.startswith(("builds/", "tools/")) else _SMALLEST
        with (
            lzma.open(folder / "part.tar.xz", "wb", filters=filters) as stream,
            tarfile.open(fileobj=stream, mode="w", dereference=not content.keeps_links) as members,
        ):
            for member, path in files.items():
                members.add(path, member, filter=plain)

    key = digest([(member, described(path)) for member, path in files.items()])
    return cached(f"bundles/{name.replace('/', '-')}-{key[:12]}", make).path / "part.tar.xz"
