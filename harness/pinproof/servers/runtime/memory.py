"""How much memory a server holds, from /proc."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Memory:
    """In bytes, without mapped files: libraries and weights that the kernel can drop are not a build's doing."""

    held: int
    peak: int


def memory_of(pids: Iterable[int]) -> Memory | None:
    held = peak = 0
    for pid in pids:
        with suppress(OSError, KeyError):  # it has ended
            lines = re.findall(r"^(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
            sizes = {name: int(kibibytes) << 10 for name, kibibytes in lines}
            held += sizes["RssAnon"] + sizes["RssShmem"] + sizes["VmSwap"]
            peak += sizes["VmHWM"] - sizes["RssFile"]
    return Memory(held, max(held, peak)) if held else None


def _pids() -> list[int]:
    return [int(entry) for entry in os.listdir("/proc") if entry.isdigit()]


def in_session(leader: int) -> list[int]:
    found = []
    for pid in _pids():
        with suppress(OSError):
            found += [pid] if os.getsid(pid) == leader else []
    return found


def in_container(container: str) -> list[int]:
    """None of them, where the Docker engine has another kernel or another view of the processes."""
    found = []
    for pid in _pids():
        with suppress(OSError):
            found += [pid] if container in Path(f"/proc/{pid}/cgroup").read_text() else []
    return found
