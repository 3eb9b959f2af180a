"""The per-user cache. An entry is made under a lock, counts once its manifest is written, and is verified on use."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import filelock
import platformdirs

from pinproof.errors import CannotVerify
from pinproof.system.files import umask, user_path, write_text
from pinproof.system.progress import say

MANIFEST = "pinproof-manifest.json"
# These are hashed on every use. The rest (a gigabyte of MKL) is hashed when its size or date has changed.
_VITAL = re.compile(r"(llama-server|libllama[^/]*|libggml-(base|cpu)[^/]*|_?pinproof[^/]*)$")


@dataclass(frozen=True)
class Entry:
    path: Path
    facts: dict[str, Any]


def cache_root() -> Path:
    return user_path(os.environ.get("PINPROOF_CACHE") or platformdirs.user_cache_dir("pinproof"))


def stamp_of(path: Path) -> tuple[int, int, int]:
    """It changes with a file's content. `cp -p` and rsync restore the time of modification, but not that of change."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def lock_for(name: str) -> filelock.BaseFileLock:
    return filelock.FileLock(cache_root() / "locks" / f"{name.replace('/', '-')}.lock")


@contextmanager
def locked(name: str) -> Iterator[None]:
    lock = lock_for(name)
    try:
        lock.acquire(timeout=5)
    except filelock.Timeout:
        say(f"waiting for another run, which is preparing {name}")
        lock.acquire()
    except OSError as error:
        raise CannotVerify(f"cannot use the cache {cache_root()}: {error.strerror}; set PINPROOF_CACHE") from None
    try:
        yield
    finally:
        lock.release()


@cache
def _mark_in_use(root: Path) -> IO[str]:
    """A shared lock, held until this process ends, so that `pinproof clean` takes nothing from under a run."""
    marker = (root / "locks" / "in-use").open("a")
    fcntl.flock(marker, fcntl.LOCK_SH)
    return marker


@contextmanager
def unused() -> Iterator[None]:
    """Keeps runs out of the cache for the length of the block."""
    (cache_root() / "locks").mkdir(parents=True, exist_ok=True)
    with (cache_root() / "locks" / "in-use").open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotVerify(f"another run is using {cache_root()}, so nothing was freed") from None
        yield


def is_cached(name: str) -> bool:
    return (cache_root() / name / MANIFEST).is_file()


def cached(
    name: str,
    make: Callable[[Path], dict[str, Any] | None],
    is_stale: Callable[[dict[str, Any]], bool] = lambda facts: False,
    source: Path | None = None,
) -> Entry:
    """The entry `name`, made by `make(folder)` if it is missing, damaged or stale. What that returns are its facts.

    It is no more readable than `source`, the user's file that it is made from.
    """
    path = cache_root() / name
    with locked(name):
        _mark_in_use(cache_root())
        if is_cached(name):
            try:
                if not is_stale(facts := _verified_facts(path)):
                    return Entry(path, facts)
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as damage:
                say(f"the cache entry {name} is damaged ({damage}); making it again")
        try:
            shutil.rmtree(path, ignore_errors=True)
            allowed = readers_of(source)
            path.mkdir(allowed, parents=True)
            facts = make(path) or {}
            write_text(path / MANIFEST, json.dumps({"format": 1, "facts": facts, "files": _inventory(path, allowed)}))
        except BaseException as error:
            shutil.rmtree(path, ignore_errors=True)
            if isinstance(error, OSError):
                raise CannotVerify(f"cannot write {name} to the cache {cache_root()}: {error}") from None
            raise
        return Entry(path, facts)


def read_entry(name: str) -> Entry:
    """An entry that something else has made."""

    def lost(folder: Path) -> None:
        raise CannotVerify(f"the cache entry {name} is missing")

    return cached(name, lost)


def readers_of(source: Path | None) -> int:
    """The most permissions that a file or folder made from it may have."""
    readable = source.stat().st_mode & 0o044 if source else 0o044
    return (0o700 | readable | readable >> 1 | readable >> 2) & ~umask()


def _inventory(root: Path, allowed: int) -> dict[str, Any]:
    """Sizes, dates and checksums. Also opens the files, as far as is allowed, to the user that containers run as."""
    files: dict[str, Any] = {}
    for path in [root, *root.rglob("*")]:
        if path.is_symlink():
            files[str(path.relative_to(root))] = os.readlink(path)
            continue
        status = path.stat()
        readable = (status.st_mode | (0o555 if status.st_mode & 0o100 else 0o444)) & (~0o777 | allowed)
        if readable != status.st_mode:
            path.chmod(readable)
        if path.is_file():
            files[str(path.relative_to(root))] = [status.st_size, status.st_mtime_ns, sha256_of(path)]
    return files


def _verified_facts(root: Path) -> dict[str, Any]:
    manifest = json.loads((root / MANIFEST).read_text())
    for name, recorded in manifest["files"].items():
        path = f"{root}/{name}"
        if isinstance(recorded, str):
            intact = os.readlink(path) == recorded
        else:
            status = os.stat(path)
            untouched = [status.st_size, status.st_mtime_ns] == recorded[:2] and not _VITAL.search(name)
            intact = untouched or sha256_of(Path(path)) == recorded[2]
        if not intact:
            raise ValueError(f"{name} has changed")
    return dict(manifest["facts"])
