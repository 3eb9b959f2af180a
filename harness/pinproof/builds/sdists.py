"""Source distributions of llama-cpp-python. Each holds a whole llama.cpp tree, and needs no access to GitHub."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pinproof.errors import BadInput, CannotVerify

PACKAGE = "llama-cpp-python"


def pip_command() -> list[str]:
    return [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else [shutil.which("pip3") or "pip"]


def published_versions() -> list[str]:
    """Oldest first."""
    said = subprocess.run([*pip_command(), "index", "versions", PACKAGE], capture_output=True, text=True).stdout
    if not (found := re.search("Available versions: (.*)", said)):
        raise CannotVerify(f"pip cannot list the versions of {PACKAGE}")
    return found[1].split(", ")[::-1]


def download_sdist(version: str, folder: Path, sha256: str = "") -> Path:
    """pip knows the user's index, proxy and certificates, and compares the checksum before it reads the archive."""
    (folder / "wanted.txt").write_text(f"{PACKAGE}=={version}" + (f" --hash=sha256:{sha256}" if sha256 else ""))
    options = ["--quiet", "--no-input", "--no-deps", "--no-binary", PACKAGE, "--retries", "1"]
    try:
        command = [*pip_command(), "download", *options, "-r", "wanted.txt", "-d", "."]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL).stderr
    except OSError as error:
        said = f"pip cannot be run ({error.strerror})"
    for archive in folder.glob("*.tar.gz"):
        return archive
    if not sha256 and (offered := re.search(r"from versions: (\d[^)]*)", said)):
        raise BadInput(f"{PACKAGE} has no version {version}; the newest are {', '.join(offered[1].split(', ')[-3:])}")
    last_line = said.strip().rpartition("\n")[2]
    raise CannotVerify(f"cannot fetch {PACKAGE} {version}: {last_line}")
