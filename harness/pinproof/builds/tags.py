"""Upstream's tags: which build numbers and stable releases there are, and their commits."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from pinproof.builds.download import download
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.cache import cached

STABLE = r"v\d+\.\d+\.\d+"
_PATIENCE = 60  # seconds


def repository() -> str:
    return os.environ.get("PINPROOF_RELEASES_URL", "https://github.com/ggml-org/llama.cpp").rstrip("/")


@cache
def _listing(address: str) -> dict[str, str] | str:
    """Or why there is none. Either is remembered, so that a host with no network waits only once."""
    command, quiet = ["git", "ls-remote", "--tags", "--", address], os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE, env=quiet)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    # The commit of an annotated tag follows the tag's own object, and so replaces it here.
    found = re.findall(r"^(\w+)\trefs/tags/([\w.]+)(?:\^\{\})?$", done.stdout, re.M)
    return done.stderr.strip() if done.returncode else {tag: commit for commit, tag in found}


def commits() -> dict[str, str]:
    """By tag."""
    if isinstance(found := _listing(repository()), str):
        raise CannotVerify(f"cannot list the tags of {repository()}: {found}")
    return found


def tagged_builds() -> list[int]:
    return sorted(int(tag[1:]) for tag in commits() if re.fullmatch(r"b\d+", tag))


def build_at(commit: str) -> int | None:
    found = (tag for tag, each in commits().items() if each.startswith(commit) and re.fullmatch(r"b\d+", tag))
    return next((int(tag[1:]) for tag in found), None)


def stable_releases() -> dict[int, str]:
    """The tag of each, by its build number."""
    numbers = {commit: int(tag[1:]) for tag, commit in commits().items() if re.fullmatch(r"b\d+", tag)}
    return {numbers[each]: tag for tag, each in commits().items() if re.fullmatch(STABLE, tag) and each in numbers}


def build_of(release: str) -> int:
    """A stable release has no binaries of its own. Its one asset names the build of the same commit."""

    def make(folder: Path) -> dict[str, int]:
        address, file = f"{repository()}/releases/download/{release}/nightly-tag.txt", folder / "nightly-tag.txt"
        if not download(address, file):
            raise BadInput(f"bad pin {release}: llama.cpp has no such stable release, as {address} does not exist")
        if not (found := re.fullmatch(rb"\s*b(\d{1,9})\s*", file.read_bytes())):
            raise CannotVerify(f"{address} does not hold a build number")
        return {"number": int(found[1])}

    return int(cached(f"sources/stable-{release}", make).facts["number"])
