"""Reading git repositories."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify


def git(repository: Path | str, *arguments: str) -> str:
    return git_bytes(repository, *arguments).decode(errors="replace")


def git_bytes(
    repository: Path | str, *arguments: str, variables: Mapping[str, str] | None = None, given: bytes = b""
) -> bytes:
    try:
        command = ["git", "-C", str(repository), *arguments]
        done = subprocess.run(command, capture_output=True, input=given, env={**os.environ, **(variables or {})})
    except FileNotFoundError:
        raise CannotVerify("git is not installed") from None
    if done.returncode:
        raise BadInput(
            f"git {' '.join(arguments)} failed in {repository}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def commit_of(repository: Path | str, revision: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
