"""Packages from conda-forge, through py-rattler: no conda is needed on the machine."""

import asyncio
import importlib.util
import json
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pin import Build, Pin
from pinproof.errors import CannotVerify, PinproofError
from pinproof.system.cache import Entry, cache_root, cached, is_cached, locked, sha256_of
from pinproof.system.files import write_json
from pinproof.system.progress import say

CHANNEL = "conda-forge"
SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}.get(platform.machine(), "linux-64")
PYTHON_ENTRY = "tools/python"


def has_client() -> bool:
    """A bundle's pinproof comes without py-rattler, which is large and of no use with no network."""
    return importlib.util.find_spec("rattler") is not None


def _gateway() -> Any:
    import rattler

    return rattler.Gateway(cache_dir=cache_root() / "conda" / "index")


def published_builds(device: str = CPU.name) -> list[int]:
    """The llama.cpp builds on conda-forge, oldest first. With no network, the list as it was last seen."""
    package = DEVICES[device].package
    remembered = cache_root() / "conda" / f"published-{package}.json"
    try:
        found = asyncio.run(_gateway().query([CHANNEL], [SUBDIR], ["llama.cpp"], recursive=False))
    except Exception as error:
        if remembered.is_file():
            return list(json.loads(remembered.read_text()))
        raise CannotVerify(f"cannot read the {CHANNEL} index: {error}") from None
    versions = {str(record.version) for records in found for record in records if package in str(record.build)}
    builds = sorted(int(version) for version in versions if version.isdigit())
    write_json(remembered, builds)
    return builds


def entry_name(number: str, device: str) -> str:
    return f"builds/llama-{number}-{DEVICES[device].package}"


def has_build(number: str, device: str) -> bool:
    return is_cached(entry_name(number, device)) or int(number) in published_builds(device)


def _rebuild_with(pin: Pin) -> str:
    """The build string of the package that has the pin's checksum."""
    try:
        found = asyncio.run(_gateway().query([CHANNEL], [SUBDIR], [f"llama.cpp {pin.value}.*"], recursive=False))
    except Exception:  # the pin is then refused for its checksum
        return ""
    return next((str(each.build) for records in found for each in records if each.sha256.hex() == pin.sha256), "")


def install_llama(pin: Pin, device: str) -> Build:
    name = entry_name(pin.value, device)
    entry = environment(name, [f"llama.cpp {pin.value}.* {DEVICES[device].package}*"])
    # conda-forge rebuilds some numbers, and a checksum may be that of an earlier rebuild.
    if pin.sha256 not in ("", entry.facts["llama.cpp"]["sha256"]):
        name += f"-{pin.sha256[:12]}"
        if rebuild := is_cached(name) or _rebuild_with(pin):
            entry = environment(name, [f"llama.cpp {pin.value}.* {rebuild}"])
    package = entry.facts["llama.cpp"]
    return Build(
        pin,
        identity=pin.value,
        checksum=package["sha256"],
        origin=f"{CHANNEL} {package['file']}",
        root=entry.path,
        server=entry.path / "bin" / "llama-server",
        libraries=(entry.path / "lib",),
        mounts=(entry.path,),
    )


def subject_python() -> Path:
    """The prefix of the Python that runs the proxy and the driver. Unlike the host's, it can be mounted."""
    return environment(PYTHON_ENTRY, ["python 3.11.*", "cffi"]).path


def environment(name: str, specs: Sequence[str]) -> Entry:
    def make(prefix: Path) -> dict[str, Any]:
        if not has_client():
            raise CannotVerify(f"{specs[0]} is not in the cache, and {CHANNEL} is out of reach without py-rattler")
        try:
            records = asyncio.run(_solve(specs))
            megabytes = sum(record.size or 0 for record in records) >> 20
            say(f"installing {specs[0]} from {CHANNEL}: {len(records)} packages, at most {megabytes} MB to download")
            with locked("conda-packages"):
                _install_intact(records, prefix)
        except PinproofError:
            raise
        except Exception as error:
            raise CannotVerify(f"cannot install {specs[0]} from {CHANNEL}: {error}") from None
        say(f"installed {specs[0]}")
        return {r.name.normalized: {"file": r.file_name, "sha256": (r.sha256 or b"").hex()} for r in records}

    return cached(name, make)


async def _solve(specs: Sequence[str]) -> list[Any]:
    import rattler

    machine = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    if not any(package.name.normalized == "__cuda" for package in machine):
        # The driver may be on the Docker host only. Whether there is a device is proved when the server starts.
        name, version = rattler.PackageName("__cuda"), rattler.Version("13.0")
        machine.append(rattler.GenericVirtualPackage(name, version, rattler.BuildString("0")))
    return list(await rattler.solve([CHANNEL], specs, gateway=_gateway(), virtual_packages=machine))


def _install_intact(records: list[Any], prefix: Path) -> None:
    """Install, and compare each file with its package: prefixes hard-link to one store, which can be damaged."""
    import rattler

    store = cache_root() / "conda" / "packages"
    for _ in range(2):
        asyncio.run(rattler.install(records, prefix, cache_dir=store, show_progress=False))
        damaged = [meta.stem for meta in (prefix / "conda-meta").glob("*.json") if not _matches_package(prefix, meta)]
        if not damaged:
            return
        for folder in (prefix, *(store / name for name in damaged)):
            shutil.rmtree(folder, ignore_errors=True)
    raise CannotVerify(f"the files of {', '.join(damaged)} do not match their checksums, even after a new download")


def _matches_package(prefix: Path, meta: Path) -> bool:
    for item in json.loads(meta.read_text())["paths_data"]["paths"]:
        path, expected = prefix / item["_path"], item.get("sha256_in_prefix") or item.get("sha256")
        if expected and not path.is_symlink() and (not path.is_file() or sha256_of(path) != expected):
            return False
    return True
