"""Getting images from their registries."""

import re
from functools import cache
from typing import Any

from pinproof.errors import CannotVerify
from pinproof.system.progress import say

_FIXED = re.compile(r"sha256:|[:-](b\d+|v\d+\.\d+\.\d+)\b")
_HAS_A_REGISTRY = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/")
_refreshed: set[str] = set()


def find_or_pull(client: Any, reference: str) -> Any:
    """The image. A moving tag such as `:server` is pulled again, once in a process."""
    from docker.errors import ImageNotFound

    try:
        image = client.images.get(reference)
    except ImageNotFound:
        return _pull(client, reference)
    moves = _HAS_A_REGISTRY.match(reference) and not _FIXED.search(reference) and image.attrs.get("RepoDigests")
    try:
        return _pull(client, reference) if moves and reference not in _refreshed else image
    except CannotVerify as error:
        say(f"{error}; using the copy that is here, which may be older")
        return image


def _pull(client: Any, reference: str) -> Any:
    from docker.errors import DockerException

    say(f"pulling {reference}")
    _refreshed.add(reference)
    try:
        for event in client.api.pull(reference, stream=True, decode=True):
            if "error" in event:  # the SDK raises only for what goes wrong before the stream starts
                raise CannotVerify(f"cannot pull {reference}: {event['error']}")
        return client.images.get(reference)
    except (DockerException, OSError) as error:
        raise CannotVerify(f"cannot pull {reference}: {getattr(error, 'explanation', error)}") from None


@cache
def labels_of(reference: str) -> dict[str, str] | None:
    """None if the image cannot be had here."""
    import docker

    try:
        return dict(find_or_pull(docker.from_env(timeout=120), reference).labels)
    except (CannotVerify, docker.errors.DockerException, OSError) as error:
        say(str(error).partition("\n")[0][:200])
        return None


def digest_of(reference: str) -> str | None:
    """As its registry gives it, or None if the registry has no such tag."""
    import docker

    try:
        return str(docker.from_env(timeout=60).images.get_registry_data(reference).id)
    except docker.errors.NotFound:
        return None
    except (docker.errors.DockerException, OSError) as error:
        cause = getattr(error, "explanation", None) or error
        raise CannotVerify(f"cannot ask the registry for {reference}: {cause}") from None
