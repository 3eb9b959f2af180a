"""Builds a user's proxy against one build of llama.cpp, in a copy of their files."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pinproof.builds.pin import Build
from pinproof.builds.toolchain import ToolFailed, run_tool
from pinproof.errors import BindingBroken, CannotVerify, Unsupported
from pinproof.system.cache import cached, digest, sha256_of

PREFIX = "PINPROOF_PREFIX"


def prefix_of(build: Build) -> Path:
    """With include/, lib/ and bin/, however the build is laid out."""
    if not (build.root and build.libllama and build.has_c_api):
        raise Unsupported(f"{build.pin} comes without llama.h and libllama, which your proxy needs")
    if (library := build.libllama.parent) == build.root / "lib":
        return build.root
    places = {"include": build.root / "include", "lib": library, "bin": library}

    def make(folder: Path) -> None:
        for name, place in places.items():
            (folder / name).symlink_to(place)

    return cached(f"bindings/prefix-{digest(places)[:12]}", make).path


def built(command: str, root: Path, names: Sequence[str], below: str, build: Build) -> Path:
    """The copy of the folder `below`, after `command` has run in it. `names` are the files under `root`."""
    prefix = prefix_of(build)
    files = {name: sha256_of(root / name) for name in names if (root / name).is_file() and not name.endswith(".gguf")}

    def make(copy: Path) -> None:
        for name in files:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, copy / name)
        (copy / below).mkdir(parents=True, exist_ok=True)
        try:
            run_tool(
                f"building your proxy against {build.pin}", ["sh", "-c", command], copy / below, {PREFIX: str(prefix)}
            )
        except ToolFailed as error:
            if "No space left" in str(error) or "(exit 127)" in str(error):
                raise CannotVerify(str(error)) from None
            raise BindingBroken(f"your proxy no longer compiles: {error}") from None

    return cached(f"bindings/proxy-{digest(command, files, below, build.checksum, prefix)[:12]}", make).path / below
