"""Compiles a llama.cpp or ik_llama.cpp tree in the cache. The tree itself is only read."""

import os
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pinproof.builds.pin import Build, Pin
from pinproof.builds.toolchain import cmake_build, cmake_options
from pinproof.errors import BadInput, PinproofError
from pinproof.system.cache import cache_root, cached, digest, locked, sha256_of
from pinproof.system.git import git

_SERVER_OPTIONS = [
    "-DBUILD_SHARED_LIBS=ON",
    "-DCMAKE_SKIP_RPATH=ON",
    "-DLLAMA_BUILD_SERVER=ON",
    "-DLLAMA_OPENSSL=OFF",
    # The web UI would be fetched from the network; the option has had three names.
    "-DLLAMA_BUILD_UI=OFF",
    "-DLLAMA_BUILD_WEBUI=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DGGML_IQK_FA_ALL_QUANTS=OFF",
]
_NOT_SOURCE = {".git", "node_modules", "__pycache__", ".venv", ".cache"}
FIRST_REAL_NUMBER = 1000  # below it, a count of commits is that of a shallow clone or of a packaging repository
# Upstream's number on some days. The last row carries its pace of 700 a month forward.
_NUMBER_ON = {
    "2023-08-21": 1000,
    "2025-06-12": 5649,
    "2025-11-09": 6999,
    "2026-01-11": 7700,
    "2026-05-19": 9222,
    "2026-10-09": 11541,
    "2026-11-13": 12359,
    "2036-11-13": 96359,
}


def fingerprint(tree: Path) -> dict[str, str]:
    """The checksum of each source file, leaving out build folders and models."""
    files = {}
    for folder, subfolders, names in os.walk(tree):
        subfolders[:] = [
            name
            for name in subfolders
            if name not in _NOT_SOURCE and not os.path.exists(os.path.join(folder, name, "CMakeCache.txt"))
        ]
        for path in (Path(folder, name) for name in names):
            if path.is_file() and path.suffix != ".gguf" and path.name not in _NOT_SOURCE:
                files[str(path.relative_to(tree))] = sha256_of(path)
    return dict(sorted(files.items()))


def estimated_number(checkout: Path, revision: str = "HEAD") -> int | None:
    """A build's number is its count of commits. A shallow clone has only a date, which gives it roughly."""
    import numpy as np

    with suppress(PinproofError, ValueError):
        if (checkout / ".git").exists():
            count = int(git(checkout, "rev-list", "--count", revision))
            dates = [datetime.fromisoformat(day).timestamp() for day in _NUMBER_ON]
            date = int(git(checkout, "log", "-1", "--format=%ct", revision))
            return count if count >= FIRST_REAL_NUMBER else int(np.interp(date, dates, list(_NUMBER_ON.values())))
    return None


def buildable(pin: Pin, tree: Path) -> Path:
    if not (tree / "CMakeLists.txt").is_file():
        raise BadInput(f"bad pin {pin}: there is no CMakeLists.txt, so this is not a llama.cpp or ik_llama.cpp tree")
    return tree


def build_tree(pin: Pin, tree: Path, device: str, origin: str) -> Build:
    files = fingerprint(buildable(pin, tree))
    checksum = digest(files)
    options = [*_SERVER_OPTIONS, *cmake_options(device)]

    def make(prefix: Path) -> None:
        # One work folder per checkout, so that the next commit of a bisection compiles only what changed.
        name = f"work/{digest(pin.value if pin.is_local else 'release', options)[:16]}"
        with locked(name):
            copy = cache_root() / name
            _mirror(tree, files, copy)
            output = copy / "pinproof-build"
            # Libraries of an earlier commit must not be collected; linking again is quick.
            for stale in _shared_libraries(output):
                stale.unlink()
            cmake_build(str(pin), copy, output, options, ["llama-server"])
            collect(prefix, output / "bin" / "llama-server", _shared_libraries(output), copy)

    prefix = cached(f"builds/src-{checksum[:12]}-{digest(options)[:8]}", make).path
    return prefix_build(pin, prefix, f"src:{checksum[:12]}", checksum, origin)


def prefix_build(pin: Pin, prefix: Path, identity: str, checksum: str, origin: str) -> Build:
    """A build laid out by `collect`."""
    server = prefix / "bin" / "llama-server"
    return Build(pin, identity, checksum, origin, prefix, server, libraries=(server.parent,), mounts=(prefix,))


def collect(prefix: Path, server: Path, libraries: list[Path], tree: Path | None) -> None:
    """Copy the server with its libraries beside it, where ggml looks for backends, and the tree's public headers."""
    for folder in ("bin", "include"):
        (prefix / folder).mkdir()
    for path in [server, *libraries]:
        shutil.copy2(path, prefix / "bin", follow_symlinks=False)
    (prefix / "bin" / "llama-server").chmod(0o755)
    for header in [*tree.glob("include/*.h"), *tree.glob("ggml/include/*.h")] if tree else []:
        shutil.copy2(header, prefix / "include")


def _shared_libraries(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("lib*.so*") if "CMakeFiles" not in path.parts]


def _mirror(tree: Path, files: dict[str, str], copy: Path) -> None:
    present = fingerprint(copy)
    for name in present.keys() - files.keys():
        (copy / name).unlink()
    for name, checksum in files.items():
        if present.get(name) != checksum:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).unlink(missing_ok=True)
            shutil.copy(tree / name, copy / name)
