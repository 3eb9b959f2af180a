"""The images that engines run in. Building one needs no network."""

import os
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import docker

from pinproof.builds.registry import find_or_pull
from pinproof.errors import CannotVerify
from pinproof.servers.runtime.libraries import c_runtime
from pinproof.system import resources
from pinproof.system.cache import MANIFEST, digest, locked
from pinproof.system.progress import say

IMAGE_LABEL = "pinproof.image"
Files = Mapping[str, Path]  # path in the image -> path on the host


def checksums(client: docker.DockerClient, reference: str) -> list[str]:
    """The image's id, then its digests in registries."""
    image = find_or_pull(client, reference)
    return [name.rpartition(":")[2] for name in (str(image.id), *(image.attrs.get("RepoDigests") or ()))]


def engine_image(client: docker.DockerClient) -> str:
    """By default the base is this host's C runtime, so whatever was compiled here runs in it."""
    base = ""
    if wanted := os.environ.get("PINPROOF_BASE_IMAGE"):
        try:
            base = str(find_or_pull(client, wanted).id)
        except CannotVerify as error:
            say(f"{error}; making a base image from this machine's C runtime instead")
    base = base or _build(client, "base", "", {str(path): path.resolve() for path in c_runtime()})
    return _build(client, "engine", base, {})


def with_files(client: docker.DockerClient, image: str, groups: list[Files]) -> str:
    """For an engine on another machine, which cannot mount our files: a layer for each group, largest first."""
    for files in filter(None, groups):
        image = _build(client, "payload", image, files)
    return image


def _stamp(path: Path) -> object:
    if (path / MANIFEST).is_file():
        return _stamp(path / MANIFEST)
    members = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(str(member), (status := member.lstat()).st_size, status.st_mtime_ns) for member in members]


def _build(client: docker.DockerClient, kind: str, base: str, files: Files) -> str:
    dockerfile = resources.DOCKERFILES / f"{kind}.Dockerfile"
    key = digest(dockerfile.read_text(), base, {name: _stamp(path) for name, path in files.items()})
    tag = f"pinproof-{kind}:{key[:12]}"
    with locked(f"image-{key[:12]}"):
        if not client.api.images(name=tag, quiet=True):
            say(f"building the image {tag}")
            with tempfile.TemporaryFile() as context:
                _write_context(context, dockerfile, files)
                arguments = {"BASE": base} if base else {}
                client.images.build(
                    fileobj=context, custom_context=True, tag=tag, buildargs=arguments, forcerm=True, timeout=1800
                )
    return tag


def _readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, mode=0o755 if member.mode & 0o100 else 0o644, deep=False)


def _write_context(stream: IO[bytes], dockerfile: Path, files: Files) -> None:
    with tarfile.open(fileobj=stream, mode="w") as context:
        context.add(dockerfile, "Dockerfile")
        for name in ("files", "files/etc"):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            context.addfile(folder)
        for name, path in files.items():
            context.add(path.resolve(), f"files{name}", filter=_readable)
    stream.seek(0)
