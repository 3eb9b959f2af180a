"""Where pinproof runs."""

import sys

_INSTEAD = {
    "darwin": ("macOS", "Run it in a Linux VM or container; Metal is not checked"),
    "win32": ("Windows", "Run it in WSL 2"),
}


def refusal() -> str:
    """Empty on Linux."""
    if sys.platform == "linux":
        return ""
    name, instead = _INSTEAD.get(sys.platform, (sys.platform, "Run it in a Linux VM"))
    return f"{name} is not supported: the builds, containers and process control are Linux's. {instead}."
