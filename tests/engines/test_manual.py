"""Runs the commands of the tutorial and of a guide as they are written, and holds them to the output that is shown."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROCESS, ROOT, pinproof

STATUSES = {"REGRESSED": 1, "NOT VERIFIED": 3}
AS_A_USER = {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def steps(page):
    """Each block of commands, with the output that follows it."""
    return re.findall(r"```(?:sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?", (ROOT / "docs" / page).read_text(), re.S)


def follow(commands, shown, folder="."):
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, env=os.environ | AS_A_USER, capture_output=True, text=True
    )
    assert done.returncode == STATUSES.get(shown.partition(":")[0], 0), done.stdout + done.stderr
    shown = re.sub(r" \(\d+ checks\)", "", shown)  # each new check would change that count
    assert [line for line in shown.splitlines() if line not in done.stdout] == [], done.stdout


def test_tutorial():
    first, *rest = steps("tutorial.md")

    follow(*first)
    for step in rest:
        follow(*step, "shop")

    assert subprocess.run(["git", "status", "--porcelain"], cwd="shop", capture_output=True, check=True).stdout == b""


@pytest.mark.nightly
def test_guide_to_traffic(wrapped):
    (set_up, _), (record, _), (client, _), diff = steps("traffic.md")
    options = {"env": os.environ | AS_A_USER, "text": True}

    subprocess.run(["sh", "-ec", set_up], check=True, **options)
    with subprocess.Popen(["sh", "-c", f"exec {record}"], stdout=subprocess.PIPE, **options) as recorder:
        try:
            assert "point your client at" in recorder.stdout.readline()
            subprocess.run([sys.executable, "-c", client], check=True, **options)
        finally:
            recorder.send_signal(signal.SIGINT)
        assert "recorded 2 exchanges" in recorder.communicate(timeout=60)[0]
    follow(*diff)
    for fault, noticed in (
        ("no-response-format", "breaks response_format"),
        ("call-as-text", "tool call is now prose"),
    ):
        assert noticed in pinproof("diff", 9222, wrapped(fault), "-k", "test_replies_are", *PROCESS, status=1)
