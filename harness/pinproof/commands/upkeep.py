"""The small commands: builds, model and clean."""

import argparse
import shutil
from contextlib import suppress
from pathlib import Path

from docker.errors import DockerException

from pinproof.devices import CPU
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.models.own import own_model
from pinproof.pins.cache import cache_root, unused
from pinproof.pins.install import published_numbers
from pinproof.report.terminal import table
from pinproof.report.text import plural
from pinproof.runtime.container import DockerEngine
from pinproof.runtime.images import IMAGE_LABEL

# Only these are ours: PINPROOF_CACHE may name a folder that holds other things.
_KINDS = (
    "kernels",
    "results",
    *("builds", "sources", "work", "models", "tools", "bindings", "subjects", "checksums", "bisections", "conda"),
    "bundles",
)


def builds(values: argparse.Namespace) -> int:
    print("\n".join(map(str, published_numbers("build", values.device or CPU.name, values.releases))))
    return HOLDS


def model(values: argparse.Namespace) -> int:
    source = own_model(values.name if ":" in values.name else f"probe:{values.name}").path
    if not Path(source.name).exists():
        shutil.copyfile(source, source.name)
    elif Path(source.name).stat().st_size != source.stat().st_size:
        raise BadInput(f"another {source.name} is here already, and was left as it is")
    print(source.name)
    return HOLDS


def clean(values: argparse.Namespace) -> int:
    root, counted = cache_root(), set[int]()

    def megabytes(entry: Path) -> float:
        """Builds share files through hard links; each counts once."""
        files = {(status := path.lstat()).st_ino: status.st_size for path in [entry, *entry.rglob("*")]}
        size = sum(size for inode, size in files.items() if inode not in counted)
        counted.update(files)
        return size / 1e6

    found = [entry for kind in _KINDS for entry in sorted((root / kind).glob("*"))]
    chosen = [each for each in found if any(text in str(each.relative_to(root)) for text in values.names or [""])]
    if values.names and not chosen:
        raise BadInput(f"no entry of {root} has {' or '.join(values.names)} in its name")
    sizes = {entry: megabytes(entry) for entry in chosen}
    if sizes:
        print(table([[f"{size:8.1f} MB", str(entry.relative_to(root))] for entry, size in sizes.items()]))
    total = f"{sum(sizes.values()):.0f} MB in {plural(len(sizes), 'entry', 'entries')} of {root}"
    if values.dry_run:
        print(total)
        return HOLDS
    with unused():
        for entry in chosen:
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        if not values.names:
            _remove_idle_images()
    print(f"freed {total}")
    return HOLDS


def _remove_idle_images() -> None:
    """Only the images that hold copies of builds. The base is small, and runs with another cache share it."""
    with suppress(CannotVerify):
        client = DockerEngine().client
        for image in client.images.list(name="pinproof-payload", filters={"label": IMAGE_LABEL}):
            with suppress(DockerException):  # a container uses it
                client.images.remove(image.tags[0])
