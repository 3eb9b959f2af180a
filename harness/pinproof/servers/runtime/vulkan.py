"""The host's Vulkan GPUs and drivers."""

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pinproof.errors import CannotVerify
from pinproof.servers.runtime.libraries import is_nvidias
from pinproof.system.cache import cached, digest

MANIFEST_FOLDERS = [Path(root, "vulkan", "icd.d") for root in ("/etc", "/usr/local/share", "/usr/share")]
DEVICE_FOLDER = Path("/dev")
_SOFTWARE = re.compile(r"lvp|llvmpipe|lavapipe|swiftshader", re.I)
_NEEDS = "--device vulkan needs a GPU"
_INSTEAD = "--device lavapipe runs the same back end with none"


@dataclass(frozen=True)
class Driver:
    library: Path
    api_version: str

    @property
    def is_nvidias(self) -> bool:
        return is_nvidias(self.library.name)


def render_nodes() -> tuple[Path, ...]:
    """How Mesa's drivers reach AMD and Intel GPUs."""
    return tuple(sorted(DEVICE_FOLDER.glob("dri/renderD*")))


def has_nvidia() -> bool:
    return (DEVICE_FOLDER / "nvidiactl").exists()


def hardware_drivers() -> list[Driver]:
    """Raises unless there is both a GPU and a driver that is not a software one."""
    if not (render_nodes() or has_nvidia()):
        raise CannotVerify(f"{_NEEDS}, but there is neither /dev/dri/renderD* nor /dev/nvidiactl; {_INSTEAD}")
    named = os.environ.get("VK_DRIVER_FILES") or os.environ.get("VK_ICD_FILENAMES") or ""
    places = [Path(name) for name in named.split(":") if name] or MANIFEST_FOLDERS
    manifests = [path for place in places for path in (sorted(place.glob("*.json")) if place.is_dir() else [place])]
    found = dict.fromkeys(filter(None, map(_driver_of, manifests)))
    drivers = [
        each for each in found if not _SOFTWARE.search(each.library.name) and (has_nvidia() or not each.is_nvidias)
    ]
    if not drivers:
        raise CannotVerify(
            f"{_NEEDS}, but no Vulkan driver for one is installed in {', '.join(map(str, places))} "
            f"(apt install mesa-vulkan-drivers, or NVIDIA's libnvidia-gl); {_INSTEAD}"
        )
    return drivers


def manifests_of(drivers: list[Driver]) -> Path:
    """A folder that names these drivers alone, so that the loader offers no software device."""

    def make(folder: Path) -> None:
        for index, driver in enumerate(drivers):
            # The NVIDIA container toolkit brings its library, to a folder of its own choice.
            library = driver.library.name if driver.is_nvidias else str(driver.library)
            described = {"library_path": library, "api_version": driver.api_version}
            (folder / f"{index}.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": described}))

    return cached(f"tools/vulkan-drivers-{digest(drivers)[:8]}", make).path


def _driver_of(manifest: Path) -> Driver | None:
    """None for what the loader would pass over too."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        described = json.loads(manifest.read_text())["ICD"]
        name = described["library_path"]
        library = Path(os.path.abspath(manifest.parent / name)) if "/" in name else _by_soname(name)
        if library and _is_64_bit(library):
            return Driver(library, described["api_version"])
    return None


def _is_64_bit(library: Path) -> bool:
    with library.open("rb") as stream:
        return stream.read(5) == b"\x7fELF\x02"


def _by_soname(name: str) -> Path | None:
    listing = subprocess.run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], capture_output=True, text=True)
    paths = map(Path, re.findall(rf"^\s*{re.escape(name)} .* => (.+)$", listing.stdout, re.M))
    return next(filter(_is_64_bit, paths), None)
