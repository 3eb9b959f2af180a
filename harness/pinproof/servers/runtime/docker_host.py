"""Where the Docker engine is. `tox -e gpu` reads this before anything is installed: standard library only."""

import hashlib
import json
import os
from pathlib import Path


def docker_address() -> str:
    """DOCKER_HOST, or else the current context's. Empty for the default socket."""
    if address := os.environ.get("DOCKER_HOST"):
        return address
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    try:
        name = os.environ.get("DOCKER_CONTEXT") or json.loads((folder / "config.json").read_text())["currentContext"]
        meta = folder / "contexts" / "meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
        return str(json.loads(meta.read_text())["Endpoints"]["docker"]["Host"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return ""


def engine_is_remote() -> bool:
    """Such a Docker engine sees neither our files nor our loopback interface."""
    return not (docker_address() or "unix:").startswith("unix:") or os.environ.get("PINPROOF_DOCKER_REMOTE") == "1"
