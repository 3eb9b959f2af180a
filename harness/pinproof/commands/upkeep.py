"""The small commands: builds, model and clean."""

import argparse
import filecmp
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from docker.errors import DockerException

from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pins.number import NumberPin
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.models.own import own_model
from pinproof.results.report.terminal import table
from pinproof.servers.runtime.container import DockerEngine
from pinproof.servers.runtime.images import IMAGE_LABEL
from pinproof.system.cache import cache_root, is_cached, lock_for, unused
from pinproof.system.text import plural

# PINPROOF_CACHE may name a folder that others use too. An entry is ours if it has our manifest or our lock.
_INSTALLED = ("builds", "sources", "models", "tools", "bindings", "subjects", "bundles", "checksums", "work")
_WITH_NEITHER = re.compile(
    rf"results/[0-9a-f]{{24}}|kernels/({'|'.join(DEVICES)})|conda/(index|packages|published-\w+\.json)"
    "|tools/scanner-rules"
)


def builds(values: argparse.Namespace) -> int:
    print("\n".join(map(str, NumberPin.published(values.device or CPU.name, values.releases))))
    return HOLDS


def model(values: argparse.Namespace) -> int:
    source = own_model(values.name if ":" in values.name else f"probe:{values.name}").path
    if not os.path.lexists(source.name):
        shutil.copy(source, draft := f".{source.name}.{os.getpid()}.tmp")
        os.replace(draft, source.name)
    elif not filecmp.cmp(source, source.name, shallow=False):
        raise BadInput(f"another {source.name} is here already, and was left as it is")
    print(source.name)
    return HOLDS


def _is_ours(name: str) -> bool:
    was_begun = is_cached(name) or os.path.exists(lock_for(name).lock_file)
    return bool(_WITH_NEITHER.fullmatch(name)) or (name.partition("/")[0] in _INSTALLED and was_begun)


def clean(values: argparse.Namespace) -> int:
    root, counted = cache_root(), set[int]()

    def megabytes(entry: Path) -> float:
        """Builds share files through hard links; each counts once."""
        files = {(status := path.lstat()).st_ino: status.st_size for path in [entry, *entry.rglob("*")]}
        size = sum(size for inode, size in files.items() if inode not in counted)
        counted.update(files)
        return size / 1e6

    named = {entry: str(entry.relative_to(root)) for entry in sorted(root.glob("*/*"))}
    found = [entry for entry, name in named.items() if _is_ours(name)]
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
