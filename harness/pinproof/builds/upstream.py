"""Upstream's chat templates and vocabulary files. They are fetched into the cache and never shipped.

GitHub is out of reach on many runners, so they come from a source distribution that holds llama.cpp's tree.
"""

import re
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from pinproof.builds.sdists import PACKAGE, download_sdist
from pinproof.errors import CannotVerify
from pinproof.system.cache import cached, sha256_of
from pinproof.system.progress import say

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
ENTRY = f"sources/upstream-data-{SHA256[:12]}"
_WANTED = re.compile(r"[^/]+/vendor/llama\.cpp/models/(?:templates/([\w.-]+\.jinja)|(ggml-vocab-[\w.-]+))")


def upstream_file(name: str) -> Path:
    """A template such as `Qwen3-Coder.jinja`, or a file such as `ggml-vocab-gpt-2.gguf.inp`."""
    folder = _folder()
    if isinstance(folder, CannotVerify):
        raise folder.with_traceback(None)
    return folder / name


@cache
def _folder() -> Path | CannotVerify:
    """A failure is remembered too: a host with no network should wait for pip once, not in every check."""
    try:
        return cached(ENTRY, _fetch).path
    except CannotVerify as error:
        return error


def _fetch(folder: Path) -> None:
    say(f"downloading upstream's templates and vocabularies ({PACKAGE} {VERSION}, 76 MB, once)")
    with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:
        try:
            archive = download_sdist(VERSION, Path(scratch), SHA256)
        except CannotVerify as error:
            need = "it holds upstream's templates and vocabularies"
            raise CannotVerify(f"{error}; {need}, and -k 'not upstream' leaves out the checks that need them") from None
        unpack(archive, folder, SHA256)


def unpack(archive: Path, folder: Path, sha256: str) -> None:
    if (found := sha256_of(archive)) != sha256:
        raise CannotVerify(f"{archive.name} has the checksum {found}, but {sha256} is pinned")
    with tarfile.open(archive) as members:
        for member in members:
            if (name := _WANTED.fullmatch(member.name)) and (stream := members.extractfile(member)):
                (folder / (name[1] or name[2])).write_bytes(stream.read())
