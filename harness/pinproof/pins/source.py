"""`src:` pins: a llama.cpp or ik_llama.cpp tree, or one commit of a git checkout. The user's tree is only read."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify
from pinproof.pins.build import Build
from pinproof.pins.cache import cache_root, cached, digest, locked, sha256_of
from pinproof.pins.pin import Pin
from pinproof.pins.toolchain import cmake_build, cmake_options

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


def git(repository: Path | str, *arguments: str) -> str:
    return git_bytes(repository, *arguments).decode(errors="replace")


def git_bytes(repository: Path | str, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", str(repository), *arguments], capture_output=True)
    except FileNotFoundError:
        raise CannotVerify("git is not installed") from None
    if done.returncode:
        raise BadInput(
            f"git {' '.join(arguments)} failed in {repository}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def commit_of(repository: Path | str, revision: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()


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


def install_source(pin: Pin, device: str) -> Build:
    with checked_out(pin) as (tree, origin):
        return build_tree(pin, tree, device, origin)


@contextmanager
def checked_out(pin: Pin) -> Iterator[tuple[Path, str]]:
    """The pin's files, and their origin."""
    tree = Path(pin.value)
    if not tree.is_dir():
        raise BadInput(f"bad pin {pin}: {tree} is not a folder")
    if not pin.revision:
        yield _buildable(pin, tree), "source tree"
        return
    commit = commit_of(tree, pin.revision)
    with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:
        archive = Path(scratch, "commit.tar")
        git(tree, "archive", "-o", str(archive), commit)
        with tarfile.open(archive) as members:
            members.extractall(Path(scratch, "tree"), filter="data")
        yield _buildable(pin, Path(scratch, "tree")), f"commit {commit}"


def _buildable(pin: Pin, tree: Path) -> Path:
    if not (tree / "CMakeLists.txt").is_file():
        raise BadInput(f"bad pin {pin}: there is no CMakeLists.txt, so this is not a llama.cpp or ik_llama.cpp tree")
    return tree


def build_tree(pin: Pin, tree: Path, device: str, origin: str = "source tree") -> Build:
    files = fingerprint(_buildable(pin, tree))
    checksum = digest(files)
    options = [*_SERVER_OPTIONS, *cmake_options(device)]

    def make(prefix: Path) -> None:
        # One work folder per checkout, so that the next commit of a bisection compiles only what changed.
        name = f"work/{digest(pin.value if pin.kind == 'src' else 'release', options)[:16]}"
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
