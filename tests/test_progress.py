"""Progress in a pipe and on a terminal, and the first words on another system."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

CHILD = """
from pinproof.system.progress import Ticker, say
import time
with Ticker("compiling [ik]") as ticker:
    for done in range(4):
        time.sleep(0.15)
        ticker.update(f"{done} of 8", done, 8)
    say("a line")
"""
PARENT = f"""
import subprocess, sys
from pinproof.commands.guard import showing_progress
with showing_progress():
    subprocess.run([sys.executable, "-c", {CHILD!r}], stderr=subprocess.PIPE)
    print("the verdict")
"""


@pytest.mark.parametrize("start", ["say('installing')", "Ticker('installing', announced=False)"])
def test_a_pipe_is_never_silent_for_long(start):
    program = (
        "import time\nfrom pinproof.system.progress import Ticker, never_silent, say\n"
        f"with never_silent(0.1):\n    {start}\n    time.sleep(1)"
    )
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()

    assert any(line.endswith("still at: installing") for line in lines) and "\x1b" not in "".join(lines)


def test_a_terminal_gets_a_child_runs_bar_and_then_the_verdict():
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=theirs, stderr=theirs, env=variables):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)

    assert b"compiling [ik]" in shown and "━".encode() in shown and b"pinproof: a line" in shown
    assert shown.endswith(b"the verdict\r\n")


@pytest.mark.parametrize(("system", "advice"), [("darwin", "macOS is not supported"), ("win32", "WSL 2")])
def test_another_system_is_told_at_once(system, advice):
    program = f"import sys\nsys.platform = {system!r}\nfrom pinproof.__main__ import main\nsys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program, "check"], capture_output=True, text=True)

    assert done.returncode == 3 and advice in done.stderr
