"""`bin:` pins: a llama-server that is already on the machine."""

import json
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Build, Pin
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.cache import digest, sha256_of
from pinproof.system.files import user_path

_OF_THE_ENGINE = re.compile(r"lib(llama|ggml|mtmd)")


@dataclass(frozen=True)
class BinaryPin(Pin):
    prefix, spelling, targets, is_local = "bin", "bin:PATH", (LLAMA_CPP, IK_LLAMA_CPP), True

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self:
        return cls(str(user_path(value, base)))

    def fetch(self, device: str) -> Build:
        build = _local_binary(self)
        return replace(build, subcommand=("serve",)) if build.server and build.server.name == "llama" else build

    def is_script(self) -> bool:
        return not self.install().in_container

    def state(self, device: str) -> str:
        if not Path(self.value).exists():
            raise CannotVerify(f"{self.value} does not exist")
        return super().state(device)


def _local_binary(pin: Pin) -> Build:
    """PATH is the program, or a prefix, build folder or unpacked release that holds it."""
    given = Path(pin.value)
    places = [
        given,
        *(given / folder / name for name in ("llama-server", "llama") for folder in ("", "bin", "build/bin")),
    ]
    server = next((place.resolve() for place in places if place.is_file()), None)
    if server is None:
        raise BadInput(f"bad pin {pin}: " + ("the folder holds no llama-server" if given.is_dir() else "no such file"))
    if not os.access(server, os.X_OK):
        raise BadInput(f"bad pin {pin}: {server} is not executable")
    with server.open("rb") as stream:
        is_script = stream.read(4) != b"\x7fELF"
    checksum = sha256_of(server)
    if is_script:
        return Build(pin, f"bin:{checksum[:12]}", checksum, "local script", server=server, in_container=False)
    root = server.parent.parent if server.parent.name == "bin" else server.parent
    folders = tuple(folder for folder in (server.parent, root / "lib") if any(folder.glob("libllama.so*")))
    patterns = ("libllama*.so*", "libggml*.so*")
    engine = sorted({path.resolve() for folder in folders for name in patterns for path in folder.glob(name)})
    whole, packaged = digest(checksum, *map(sha256_of, engine)), _conda_version(root, [server, *engine])
    identity = packaged or f"bin:{whole[:12]}"
    # The program's own checksum will do only where a package vouches for the libraries.
    others = (checksum,) if packaged else ()
    if companions := _other_libraries(server, folders, engine):
        whole = digest(whole, *map(sha256_of, companions))
    # A folder such as /usr/lib must not be mounted over the container's own; the loader's needs are mounted singly.
    shared = root in (Path("/"), Path("/usr"), Path("/usr/local"))
    mounts = (server, *engine) if shared else tuple(dict.fromkeys([server.parent, *folders]))
    checksum = whole if engine or companions else checksum
    return Build(pin, identity, checksum, "local binary", root, server, folders, mounts, other_checksums=others)


def _other_libraries(server: Path, folders: tuple[Path, ...], counted: list[Path]) -> list[Path]:
    """What else of llama.cpp the program loads: from its folders, or through its run path."""
    found = [path for folder in (server.parent, *folders) for path in folder.glob("lib*.so*")]
    with suppress(OSError):
        listing = subprocess.run(["ldd", server], capture_output=True, text=True, env={"PATH": os.defpath}).stdout
        found += map(Path, re.findall(r"=> (/.+) \(0x", listing))
    return sorted({path.resolve() for path in found if _OF_THE_ENGINE.match(path.name) and path.exists()} - {*counted})


def _conda_version(prefix: Path, files: list[Path]) -> str | None:
    """The build number, if these are the unchanged files of a conda package. Its known failures then apply."""
    for record in (prefix / "conda-meta").glob("llama.cpp-*.json"):
        package = json.loads(record.read_text())
        paths = package.get("paths_data", {}).get("paths", [])
        listed = {prefix / item["_path"]: item.get("sha256_in_prefix") or item.get("sha256") for item in paths}
        if all(listed.get(path) == sha256_of(path) for path in files):
            return str(package["version"])
    return None
