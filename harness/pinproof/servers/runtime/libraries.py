"""Which of the host's shared libraries a build needs."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from pinproof.errors import CannotVerify

_C_RUNTIME = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl))\.so\.\d+")


def is_nvidias(library: str) -> bool:
    """The NVIDIA container toolkit brings these."""
    return bool(re.match(r"lib(cuda\.so|nvidia-|\w+_nvidia\.so)", library))


def _loaded_by(files: list[Path], folders: tuple[Path, ...] = ()) -> dict[str, Path]:
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": ":".join([*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]),
    }
    try:
        listing = subprocess.run(["ldd", *files], capture_output=True, text=True, env=environment).stdout
    except FileNotFoundError:
        raise CannotVerify("ldd was not found: containers need a Linux host with glibc") from None
    return {name: Path(path) for name, path in re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", listing, re.M)}


@cache
def c_runtime() -> list[Path]:
    """The loader and glibc: all that a base image needs."""
    loaded = _loaded_by([Path("/bin/sh")])
    if "libc.so.6" not in loaded:
        raise CannotVerify("containers need a Linux host with glibc")
    siblings = [path for path in loaded["libc.so.6"].parent.iterdir() if _C_RUNTIME.fullmatch(path.name)]
    return sorted({loaded[""], *siblings})


@cache
def host_libraries(
    program: Path, folders: tuple[Path, ...], mounts: tuple[Path, ...], drivers: tuple[Path, ...] = ()
) -> dict[str, Path]:
    """By name, what the program, the engine and the drivers load from outside the mounts and the C runtime."""
    # NVIDIA's Vulkan driver opens this by name, so ldd does not list it.
    opened = [path for each in drivers if is_nvidias(each.name) for path in each.parent.glob("libEGL.so.1")]
    engine = {
        path.resolve() for folder in folders for name in ("libllama", "libggml") for path in folder.glob(f"{name}*.so*")
    }
    needed = _loaded_by([program, *sorted(engine), *drivers, *opened], folders)
    return {
        name: path.resolve()
        for name, path in (needed | {path.name: path for path in opened}).items()
        if name
        and not (_C_RUNTIME.fullmatch(Path(name).name) or is_nvidias(name))
        and not any(path.resolve().is_relative_to(mount.resolve()) for mount in mounts if mount.is_dir())
    }
