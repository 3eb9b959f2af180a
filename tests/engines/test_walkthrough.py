"""Runs the blocks of docs/walkthrough.md, as they are written."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import DROPPED_GRAMMAR, PROCESS, ROOT, load, pinproof


@pytest.mark.nightly
def test_walkthrough(wrapped):
    blocks = re.findall(r"```(?:sh|python)\n(.*?)```", (ROOT / "docs" / "walkthrough.md").read_text(), re.S)
    set_up, record, client, diff, accept_and_bump = blocks
    options = {"env": os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}, "text": True}

    subprocess.run(["sh", "-ec", set_up], check=True, **options)
    with subprocess.Popen(["sh", "-c", f"exec {record}"], stdout=subprocess.PIPE, **options) as recorder:
        try:
            assert "point your client at" in recorder.stdout.readline()
            subprocess.run([sys.executable, "-c", client], check=True, **options)
        finally:
            recorder.send_signal(signal.SIGINT)
        assert "recorded 2 exchanges" in recorder.communicate(timeout=60)[0]
    verdict = subprocess.run(["sh", "-ec", diff], stdout=subprocess.PIPE, **options)
    assert verdict.returncode == 1 and verdict.stdout.startswith("REGRESSED: 7327 -> 9222")
    assert [check["id"] for check in load("diff.json")["regressed"]] == [DROPPED_GRAMMAR]

    output = subprocess.run(["sh", "-ec", accept_and_bump], check=True, stdout=subprocess.PIPE, **options).stdout

    assert output.startswith("moved llama from 7327 to 9222") and "HOLDS: 9222" in output
    assert "SAFE: 7327 -> 9222: no regression, 1 accepted" in output
    for fault, noticed in (
        ("no-response-format", "breaks response_format"),
        ("call-as-text", "tool call is now prose"),
    ):
        assert noticed in pinproof("diff", 9222, wrapped(fault), "-k", "test_replies_are", *PROCESS, status=1)
