"""The bundle file: a zip that Python can run, of xz archives, which ends with its own checksum.

A host runs this module before it has any package, so it needs the standard library only.
"""

import hashlib
import json
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify

FORMAT = 1
# Python takes a zip that has lost its end for source code, and shows the second line for its open quote.
_START = b"#!/usr/bin/env python3\nThis pinproof bundle can't be read, as it is cut short or damaged; copy it again.\n"
_MANIFEST = "manifest.json"
_CHECKSUM_BYTES = 64
_NAME = re.compile(r"(builds|sources|tools|python)/\w[\w.+-]*")


@dataclass(frozen=True)
class Part:
    name: str  # of a cache entry; or python/..., for a folder that is imported from
    facts: dict[str, object]
    glibc: str = ""  # of the machine that compiled it, if it was compiled

    @property
    def is_python(self) -> bool:
        return self.name.startswith("python/")


@dataclass(frozen=True)
class PackedPin:
    target: str
    pin: str  # as it was given
    sha256: str = ""
    tree: str = ""  # the entry that stands in for a src: pin's folder


@dataclass(frozen=True)
class Manifest:
    pinproof: str
    python: str  # the version that its packages are for
    machine: str
    device: str
    source_only: bool
    pins: tuple[PackedPin, ...]
    parts: tuple[Part, ...]
    settings: tuple[str, ...] = ()  # the keys of the packer's pins.toml that the host's must have too


@dataclass(frozen=True)
class Bundle:
    """A file that has been verified."""

    path: Path
    checksum: str
    manifest: Manifest

    def unpack(self, part: Part, folder: Path) -> None:
        try:
            with (
                zipfile.ZipFile(self.path) as members,
                members.open(f"{part.name}.tar.xz") as stream,
                lzma.open(stream) as plain,
                tarfile.open(fileobj=plain, mode="r:") as files,
            ):
                files.extractall(folder, filter="data")
        except (KeyError, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise BadInput(f"{self.path}: {part.name} cannot be unpacked: {error}") from None


def read_bundle(path: Path) -> Bundle:
    """Reads every byte before anything is unpacked."""
    try:
        with path.open("rb") as stream:
            if not _START.startswith(stream.read(len(_START))):
                raise BadInput(f"{path} is not a pinproof bundle")
            stream.seek(max(0, path.stat().st_size - _CHECKSUM_BYTES))
            stated = stream.read()
        if (checksum := _checksum(path)).encode() != stated:
            raise BadInput(f"{path} is cut short or altered, so nothing was installed; copy it again")
        with zipfile.ZipFile(path) as members:
            return Bundle(path, checksum, _manifest(members.read(_MANIFEST), path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} has no readable manifest: {error}") from None


def _manifest(text: bytes, path: Path) -> Manifest:
    stored = json.loads(text)
    if (version := stored.pop("format")) != FORMAT:
        raise BadInput(f"{path}: format {version!r} is not one that this pinproof reads (up to {FORMAT}); upgrade it")
    parts, pins = tuple(Part(**each) for each in stored["parts"]), tuple(PackedPin(**each) for each in stored["pins"])
    if stray := [part.name for part in parts if not _NAME.fullmatch(part.name)]:
        raise BadInput(f"{path}: {stray[0]!r} is not a place in the cache")
    return Manifest(**stored | {"parts": parts, "pins": pins, "settings": tuple(stored["settings"])})


def write_bundle(path: Path, manifest: Manifest, archives: Mapping[str, Path], program: Mapping[str, str]) -> None:
    """`archives` are by part, and `program` holds the modules that Python runs. It appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as stream:
            stream.write(_START)
            with zipfile.ZipFile(stream, "w") as members:
                members.comment = b"0" * _CHECKSUM_BYTES
                for name, text in {_MANIFEST: json.dumps({"format": FORMAT} | asdict(manifest)), **program}.items():
                    members.writestr(name, text)
                for name, archive in archives.items():
                    members.write(archive, f"{name}.tar.xz")
        with draft.open("r+b") as stream:
            stream.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            stream.write(_checksum(draft).encode())
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise CannotVerify(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _checksum(path: Path) -> str:
    """Of all but the place where it is kept."""
    hashed, left = hashlib.sha256(), path.stat().st_size - _CHECKSUM_BYTES
    with path.open("rb") as stream:
        while left > 0 and (block := stream.read(min(left, 1 << 20))):
            hashed.update(block)
            left -= len(block)
    return hashed.hexdigest()
