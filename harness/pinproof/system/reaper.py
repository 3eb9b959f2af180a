"""Removes what a run started, however the run ends.

A run tells a small watchdog process about each process group, container and temporary folder that it makes. The
watchdog has its own session and reads from a pipe, so even SIGKILL of the run reaches it only as end of file.
This file is also the watchdog's program, so it imports nothing of pinproof.
"""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

RUN_LABEL = "pinproof.run"
RUN_ID = uuid.uuid4().hex[:12]

_lock = threading.Lock()
_watchdog: "subprocess.Popen[str] | None" = None


def _tell(line: str) -> None:
    global _watchdog
    with _lock:
        if _watchdog is None:
            _watchdog = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                text=True,
            )
            atexit.register(_dismiss, _watchdog)
        assert _watchdog.stdin
        with suppress(OSError, ValueError):
            _watchdog.stdin.write(line + "\n")
            _watchdog.stdin.flush()


def _dismiss(watchdog: "subprocess.Popen[str]") -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        watchdog.communicate(timeout=20)


def watch(kind: str, name: object) -> None:
    """Have a `session` (leader's pid), the containers of a `run` (id) or a `folder` removed when this process ends."""
    _tell(f"+ {kind} {name}")


def forget(kind: str, name: object) -> None:
    _tell(f"- {kind} {name}")


def spawn(argv: Sequence[object], **options: Any) -> "subprocess.Popen[Any]":
    """Start a process that cannot outlive this one. End it with `stop`."""
    options.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen([str(word) for word in argv], start_new_session=True, **options)
    watch("session", process.pid)
    return process


def stop(process: "subprocess.Popen[Any]") -> None:
    signal_session(process.pid, signal.SIGKILL)
    process.wait()
    forget("session", process.pid)


def signal_session(leader: int, number: int) -> None:
    """Signal a whole session: ninja puts each compiler in a process group of its own."""
    for entry in os.listdir("/proc"):
        with suppress(OSError, ValueError):
            if os.getsid(int(entry)) == leader:
                os.kill(int(entry), number)


def _remove_containers(run: str) -> None:
    import docker

    client = docker.from_env(timeout=20).api
    # A second look catches a container whose creation was in flight when the run died.
    for pause in (1, 0):
        for container in client.containers(all=True, filters={"label": f"{RUN_LABEL}={run}"}):
            with suppress(Exception):
                client.remove_container(container["Id"], force=True)
        time.sleep(pause)


def _watch_until_end_of_file() -> None:
    watched: set[tuple[str, str]] = set()
    for line in sys.stdin:
        action, kind, name = line.rstrip("\n").split(" ", 2)
        (watched.add if action == "+" else watched.discard)((kind, name))
    for kind, name in sorted(watched, reverse=True):  # sessions, then runs, then folders
        with suppress(Exception):
            if kind == "session":
                signal_session(int(name), signal.SIGKILL)
            elif kind == "run":
                _remove_containers(name)
            else:
                shutil.rmtree(name)


if __name__ == "__main__":
    _watch_until_end_of_file()
